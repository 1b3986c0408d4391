import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dso_branch import UserError, parse
from dso_branch.formula.expression import Formula, constant
from dso_branch.formula.parsing import MAX_NESTING, MAX_TOKENS
from tests.support import plain_formulas as plain


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("slack + age * 2", ("add", "slack", "mul", "age", 2.0)),
        ("slack - age - 2", ("sub", "sub", "slack", "age", 2.0)),
        ("slack / (age * 2)", ("div", "slack", "mul", "age", 2.0)),
        ("slack ^ age ** 2", ("pow", "slack", "pow", "age", 2.0)),
        ("-slack^2", ("mul", -1.0, "pow", "slack", 2.0)),
        ("slack * -5e-5", ("mul", "slack", -5e-5)),
        ("exp(log(age)) + min(.5, sqrt(age))", ("add", "exp", "log", "age", "min", 0.5, "sqrt", "age")),
        ("SLACK \N{MULTIPLICATION SIGN} Age \N{MINUS SIGN} 1.\r\n", ("sub", "mul", "slack", "age", 1.0)),
        ("age\N{SUPERSCRIPT TWO}", ("pow", "age", 2.0)),
        ("7", (7.0,)),
    ],
)
def test_reads(text, tokens):
    assert parse(text).tokens == tokens


@pytest.mark.parametrize(
    "text", ["slack + (age + 1)", "(slack + age) * 0.1", "slack - age * (-2)", "pow(slack + 1, age) / max(1e-07, age)"]
)
def test_prints_only_the_brackets_that_matter(text):
    assert str(parse(text)) == text


@given(st.integers(0, 2**32), st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_printing_then_parsing_gives_the_same_formula(seed, number):
    formula = plain.random_formula(np.random.default_rng(seed), constants=(constant(number), 0.1))
    assert parse(str(formula)) == formula
    assert np.float32(constant(number)) == np.float32(number)


@given(st.lists(st.sampled_from([*"()+-*/^,. e1", "slack", "min", "exp", "1e99", "\0", "é", "**"])) | st.text())
def test_any_text_is_a_formula_or_a_one_line_error(pieces):
    try:
        formula = parse("".join(pieces))
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert isinstance(formula, Formula) and parse(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slak * 2", "Unknown feature 'slak'. Did you mean 'slack'"),
        ("sqr(slack)", "Unknown function 'sqr'. Did you mean 'sqrt'"),
        ("", "found the end at character 1"),
        ("slack *", "found the end at character 8"),
        ("(slack", r"or '\)'"),
        ("slack age", "found 'age' at character 7"),
        ("min(slack)", "min takes 2 arguments"),
        ("1e39", "too large for float32"),
        ("__import__('os').system('true')", "Unknown function '__import__'"),
        ("(" * (MAX_NESTING + 1) + "1" + ")" * (MAX_NESTING + 1), "nested more than"),
        ("+".join(["age"] * MAX_TOKENS), "tokens"),
        ("-" * 10**6, "characters"),
    ],
    ids=range(12),
)
def test_refuses(text, message):
    with pytest.raises(UserError, match=message):
        parse(text)
