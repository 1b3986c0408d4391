"""A formula for reading: in LaTeX and in MathML. The protection of / and log near 0 is not shown."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dso_branch.formula.expression import Formula, Token, fold, subtree_end
from dso_branch.formula.operators import Operator
from dso_branch.solver.rule import Rule

_ATOM = 9

_LATEX = {
    "brackets": r"\left({0}\right)",
    "bars": r"\left|{0}\right|",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": r"{0} \cdot {1}",
    "div": r"\frac{{{0}}}{{{1}}}",
    "pow": "{{{0}}}^{{{1}}}",
    "log": r"\ln\left({0}\right)",
    "sqrt": r"\sqrt{{{0}}}",
    "call": r"\operatorname{{{name}}}\left({operands}\right)",
    "comma": ", ",
    **{name: rf"\{name}\left({{operands}}\right)" for name in ("exp", "min", "max")},
}
_FENCED = '<mrow><mo stretchy="false">%s</mo>%s<mo stretchy="false">%s</mo></mrow>'
"""Without a maths font, which a page cannot count on, stretched fences come out misshapen."""
_MATHML = {
    "brackets": _FENCED % ("(", "{0}", ")"),
    "bars": _FENCED % ("|", "{0}", "|"),
    "add": "{0}<mo>+</mo>{1}",
    "sub": "{0}<mo>&minus;</mo>{1}",
    "mul": "{0}<mo>&sdot;</mo>{1}",
    "div": "<mfrac><mrow>{0}</mrow><mrow>{1}</mrow></mfrac>",
    "pow": "<msup><mrow>{0}</mrow><mrow>{1}</mrow></msup>",
    "log": "<mi>ln</mi>" + _FENCED % ("(", "{0}", ")"),
    "sqrt": "<msqrt>{0}</msqrt>",
    "call": "<mi>{name}</mi>" + _FENCED % ("(", "{operands}", ")"),
    "comma": "<mo>,</mo>",
}


class _Piece(NamedTuple):
    text: str
    level: int
    """The precedence of its outermost operator."""
    signed: bool
    """Whether it may be negative. Scaled features never are."""


def latex(formula: Formula) -> str:
    def leaf(token: Token) -> str:
        if isinstance(token, str):
            return r"\mathit{" + token.replace("_", r"\_") + "}"
        digits, _, power = _number(token).partition("e")
        return rf"{digits} \times 10^{{{int(power)}}}" if power else digits

    return _typeset(formula, _LATEX, leaf)[0]


def latex_snippet(rule: Rule) -> str:
    return f"% Written by dso-branch export.\n\\[\n{latex(rule.required_formula('typeset'))}\n\\]\n"


def mathml(formula: Formula) -> str:
    """One element for each term of the outermost sum, so that a line can break between them."""

    def leaf(token: Token) -> str:
        return f"<mi>{token}</mi>" if isinstance(token, str) else f"<mn>{_number(token)}</mn>"

    terms = []
    while formula.tokens[0] in ("add", "sub"):
        middle = subtree_end(formula, 1)
        text, level, _ = _typeset(Formula(formula.tokens[middle:]), _MATHML, leaf)
        text = _MATHML["brackets"].format(text) if level == 1 else text
        terms.append(_MATHML[str(formula.tokens[0])].format("<mi></mi>", text))
        formula = Formula(formula.tokens[1:middle])
    terms.append(_typeset(formula, _MATHML, leaf)[0])
    return "<wbr>".join(f'<math displaystyle="true"><mrow>{term}</mrow></math>' for term in reversed(terms))


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _typeset(formula: Formula, forms: Mapping[str, str], leaf: Callable[[Token], str]) -> _Piece:
    def single(token: Token) -> _Piece:
        negative = isinstance(token, float) and token < 0
        return _Piece(leaf(token), 0 if negative else _ATOM, negative)

    def combine(operator: Operator, *operands: _Piece) -> _Piece:
        name, level = operator.name, operator.precedence if operator.name in ("add", "sub", "mul") else 0
        needed = (_ATOM if name == "pow" else level, level + (name == "sub"))
        texts = [
            forms["brackets"].format(x.text) if x.level < n else x.text for x, n in zip(operands, needed, strict=False)
        ]
        if name in ("pow", "log", "sqrt") and operands[0].signed:
            texts[0] = forms["bars"].format(operands[0].text)
        signed = name in ("sub", "log") or (name not in ("pow", "exp", "sqrt") and any(x.signed for x in operands))
        text = forms.get(name, forms["call"]).format(*texts, name=name, operands=forms["comma"].join(texts))
        return _Piece(text, level or _ATOM - 1, signed)

    return fold(formula, single, combine)
