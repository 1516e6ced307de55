import pytest

import rewrite
from rewrite.errors import Source
from rewrite.syntax.formatter import formatted
from tests.support.toy import applied


def value_of(text):
    return applied(
        f'pipeline p {{ let x, s = [2.5, "a"]\n report v = {text} }}', "neg(a) -> (b)"
    ).meta["v"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('f"{x} and {s}"', "2.5 and a"),
        ('f"{{{x:.2f}}} {x:>{2 + 3}} {s!r} {x=}"', '{2.50}   2.5 "a" x=2.5'),
        ('f"{", ".join([s, s])}|{\'-\'.join([s, s])}"', "a, a|a-a"),
        ('f"{ops[0]}: {[1, none][1:]} { {"k": 1}["k"] } {x != 1}"', "neg(a) -> (b): [none] 1 true"),
        ('f"a\\n\\"{s}\\" # b"', 'a\n"a" # b'),
        ('f""', ""),
    ],
)
def test_an_fstring_is_as_in_python(text, value):
    assert value_of(text) == value
    source = f"dialect plain\nlet v = {text}\n"
    assert formatted(Source("", source)) == source


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('f"{y}"', ":3:16: error: unknown name `y`"),
        ('f"{x"', "this `{` has no partner"),
        ('f"{}"', "hold no expression"),
        ('f"{x +}"', "expected an expression"),
        ('f"{s:d}"', "Unknown format code"),
        ('f"{x:99999999999}"', "too much work"),
    ],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(rewrite.RewriteError) as caught:
        value_of(text)
    assert words in str(caught.value)
