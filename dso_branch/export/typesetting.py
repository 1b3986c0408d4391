"""A formula for reading: in LaTeX and in MathML. The protection of / and log near 0 is not shown."""

from collections.abc import Callable, Mapping

from dso_branch.formula.expression import Formula, Token, fold, subtree_end
from dso_branch.formula.operators import Operator
from dso_branch.solver.rule import Rule

_ATOM = 9

_LATEX = {
    "brackets": r"\left({0}\right)",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": r"{0} \cdot {1}",
    "div": r"\frac{{{0}}}{{{1}}}",
    "pow": r"\left|{0}\right|^{{{1}}}",
    "log": r"\ln\left(\left|{0}\right|\right)",
    "sqrt": r"\sqrt{{\left|{0}\right|}}",
    "call": r"\operatorname{{{name}}}\left({operands}\right)",
    "comma": ", ",
    **{name: rf"\{name}\left({{operands}}\right)" for name in ("exp", "min", "max")},
}
_BARS = "<mrow><mo>|</mo>{0}<mo>|</mo></mrow>"
_MATHML = {
    "brackets": "<mrow><mo>(</mo>{0}<mo>)</mo></mrow>",
    "add": "{0}<mo>+</mo>{1}",
    "sub": "{0}<mo>&minus;</mo>{1}",
    "mul": "{0}<mo>&sdot;</mo>{1}",
    "div": "<mfrac><mrow>{0}</mrow><mrow>{1}</mrow></mfrac>",
    "pow": f"<msup>{_BARS}<mrow>{{1}}</mrow></msup>",
    "log": f"<mi>ln</mi>{_BARS}",
    "sqrt": f"<msqrt>{_BARS}</msqrt>",
    "call": "<mi>{name}</mi><mrow><mo>(</mo>{operands}<mo>)</mo></mrow>",
    "comma": "<mo>,</mo>",
}


def latex(formula: Formula) -> str:
    def leaf(token: Token) -> str:
        if isinstance(token, str):
            return r"\mathit{" + token.replace("_", r"\_") + "}"
        digits, _, power = _number(token).partition("e")
        return rf"{digits} \times 10^{{{int(power)}}}" if power else digits

    return _typeset(formula, _LATEX, leaf)[0]


def latex_snippet(rule: Rule) -> str:
    return f"% Written by dso-branch export.\n\\[\n{latex(rule.formula)}\n\\]\n"


def mathml(formula: Formula) -> str:
    """One element for each term of the outermost sum, so that a line can break between them."""

    def leaf(token: Token) -> str:
        return f"<mi>{token}</mi>" if isinstance(token, str) else f"<mn>{_number(token)}</mn>"

    terms = []
    while formula.tokens[0] in ("add", "sub"):
        middle = subtree_end(formula, 1)
        text, level = _typeset(Formula(formula.tokens[middle:]), _MATHML, leaf)
        text = _MATHML["brackets"].format(text) if level == 1 else text
        terms.append(_MATHML[str(formula.tokens[0])].format("<mi></mi>", text))
        formula = Formula(formula.tokens[1:middle])
    terms.append(_typeset(formula, _MATHML, leaf)[0])
    return "<wbr>".join(f'<math displaystyle="true"><mrow>{term}</mrow></math>' for term in reversed(terms))


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _typeset(formula: Formula, forms: Mapping[str, str], leaf: Callable[[Token], str]) -> tuple[str, int]:
    """The text, and the precedence of its outermost operator."""

    def combine(operator: Operator, *operands: tuple[str, int]) -> tuple[str, int]:
        level = operator.precedence if operator.name in ("add", "sub", "mul") else 0
        needed = (level, level + (operator.name == "sub"))
        texts = [
            forms["brackets"].format(text) if own < need else text
            for (text, own), need in zip(operands, needed, strict=False)
        ]
        form = forms.get(operator.name, forms["call"])
        return form.format(*texts, name=operator.name, operands=forms["comma"].join(texts)), level or _ATOM

    return fold(formula, lambda token: (leaf(token), 0 if isinstance(token, float) and token < 0 else _ATOM), combine)
