"""Users' own features."""

import textwrap

DEAREST = """
import dso_branch

@dso_branch.feature
def dearest(model, variables):
    '''Its cost.'''
    return [abs(v.getObj()) for v in variables]
"""


def feature_file(folder, body=None, name="own"):
    """With `body`, a feature `mine` whose statements are on line 4 and below."""
    text = "import dso_branch\n@dso_branch.feature\ndef mine(model, variables):\n" + textwrap.indent(body or "", "    ")
    (path := folder / f"{name}.py").write_text(text if body else DEAREST)
    return path
