"""Other tools' skip lists hide here what they hide there, and import to rules that pass lint."""

import json
import random

import pytest

from gfxgate import catalog
from gfxgate.rules import load
from gfxgate.rules.match import Matcher
from nights import nights as nights
from recorded import record, result

TESTS = [
    f"{file}::{owner}::{name}"
    for file in ("test_a.py", "test_b.py")
    for owner in ("TestOne", "TestOneCUDA", "TestTwo")
    for name in ("test_x", "test_x_float32", "test_y")
]


def hidden_by(path):
    matcher = Matcher(load.load(catalog.load(), [path], shipped=False).checked().rules)
    return [test for test in TESTS if list(matcher.match(test.partition("::")[0], [test]))]


def imported(nights, path, *words):
    said = nights.gfxgate("skips", "import", path, "--out", "new", *words).exits(0).said
    nights.gfxgate("skips", "lint", "new").exits(0)
    return said


def write_list(nights, **sections):
    path = nights.path / "generic.py"
    path.write_text(f"skip_tests = { {name: {'a': own} for name, own in sections.items()} }")
    return path


@pytest.mark.parametrize(
    ("entry", "hides"),
    [
        ("(TestOne and test_x)", lambda test: "TestOne" in test and "test_x" in test),
        ("(test_x and TestTwo)", lambda test: "TestTwo" in test and "test_x" in test),
        ("(TestTwo and (test_y or float32))", lambda t: "TestTwo" in t and t[-1] in "y2"),
        ("(float32 and test_x)", lambda test: "float32" in test),
        ("(test_b.py and test_y)", lambda test: "test_b" in test and "test_y" in test),
        ("TestTwo", lambda test: "TestTwo" in test),
    ],
)
def test_an_expression_hides_what_it_does_under_pytests_k(nights, entry, hides):
    path = write_list(nights, common=[entry])
    imported(nights, path)
    assert hidden_by(path) == hidden_by("new") == list(filter(hides, TESTS))


def test_an_expression_is_narrowed_to_the_tests_of_its_class(nights):
    run = record(nights.path / "run", [result(test) for test in TESTS])
    imported(nights, write_list(nights, common=["(TestTwo and test_x)"]), "--against", run)
    assert hidden_by("new") == ["test_a.py::TestTwo::test_x"]


def test_an_import_never_writes_what_lint_refuses(nights):
    chance = random.Random(0)
    words = ["test_x", "TestOne", "(", ")", " and ", " or ", "not ", " ", ",", "a.py", "::", "[1]"]
    for _ in range(5):
        entries = ["".join(chance.choices(words, k=chance.randint(1, 5))) for _ in range(60)]
        said = imported(nights, write_list(nights, common=entries, gfx777=["test_y"]))
        assert "which no rule can express" in said
        assert "left out *test_y*: unknown family 'gfx777*'" in said


@pytest.mark.parametrize(
    ("platforms", "hides"), [(["rocm"], True), (["mac"], False), (["no-such"], True)]
)
def test_a_disabled_test_takes_its_dtypes_with_it(nights, platforms, hides):
    path = nights.path / "disabled.json"
    path.write_text(json.dumps({"test_x (__main__.TestOne)": ["", platforms]}))
    nights.gfxgate("skips", "import", path, "--out", "new").exits(0)
    expected = [test for test in TESTS if "TestOne" in test and "test_x" in test]
    assert (hidden_by("new") if hides else list(nights.path.glob("new/*"))) == expected * hides
