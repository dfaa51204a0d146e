"""The rule keys `error`, `exact` and `variant`, in lint, list and audit."""

import json

import jsonschema
import pytest

from gfxgate import catalog
from gfxgate.options import Options
from gfxgate.records import Rule
from gfxgate.results.excuses import excusing
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.rules import load, lookup
from gfxgate.rules.match import Matcher
from lab import ROOT
from recorded import record, result

SCHEMA = json.loads((ROOT / "helpers/gfxgate/rules/schema.json").read_text())


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"action": "xfail", "error": "not * close"}, ""),
        ({"action": "flaky", "error": ["a", "b"], "exact": True, "variant": "nccl*"}, ""),
        ({"error": "x"}, "a skipped test raises no `error`"),
        ({"action": "xfail", "error": []}, "`error` is empty"),
        ({"action": "xfail", "error": ["a", " "]}, "`error` is empty"),
        ({"action": "xfail", "error": ["a", "**"]}, "matches every message"),
        ({"action": "xfail", "error": 209}, "must be text"),
        ({"exact": "true"}, "must be true or false"),
    ],
)
def test_the_linter_and_the_schema_agree(lab, keys, problem):
    lab.rules({"tests": "test_x"} | keys)
    problems = load.load(catalog.load(), [lab.path / "rules.toml"], shipped=False).problems
    assert [problem in one for one in problems] == [True] * bool(problem)
    rule = {"file": "test_a.py", "tests": "test_x", "reason": "r"} | keys
    assert jsonschema.Draft7Validator(SCHEMA).is_valid({"rule": [rule]}) == (not problem)


def test_an_error_is_found_inside_pytorchs_wrapper():
    message = "Exception: Caused by sample input at index 3: SampleInput()"
    detail = (
        'Traceback (most recent call last):\n  File "t.py", line 1, in f\n    g()\n'
        "AssertionError: Tensor-likes are not close!\n\n"
        "The above exception was the direct cause of the following exception:\n\n"
        f"Traceback (most recent call last):\n{message}"
    )
    attempt = Attempt(Outcome.FAILED, message=message, detail=detail)
    other, close = (Rule("f.py", (), "", "xfail", error=(text,)) for text in ("HIP", "not close"))
    assert excusing([other, close], attempt) is close
    assert excusing([other], attempt) is None


def test_exact_and_variant_narrow_a_rule():
    rules = [Rule("f.py", ("test_x", "test_op[*]"), "", exact=True, variant=("nccl*",))]
    tests = ["f.py::test_x", "f.py::A::test_x", "f.py::test_op[*]", "f.py::test_op[+]"]
    assert list(dict(Matcher(rules).match("f.py", tests, "nccl-env"))) == tests[::2]
    assert not list(Matcher(rules).match("f.py", tests, "gloo"))
    assert [test for test in tests if lookup.naming(rules, test)] == tests[::2]


@pytest.mark.parametrize(
    "typed", ["TestA.test_x", "test_a.py TestA.test_x", "pytorch/test/test_a.py::TestA::test_x"]
)
def test_list_takes_a_name_as_run_does(lab, typed):
    rules = lab.rules({"tests": "TestB::test_x"}, {"tests": "TestA::test_x"})
    lab.gfxgate("skips", "list", *typed.split(), *rules).exits(0, "rules.toml:6 decides")


def test_list_and_audit_show_the_error_and_what_was_raised(lab):
    rule = {"tests": ["test_same", "test_other"], "action": "xfail", "error": "not close"}
    rules = *lab.rules(rule), "--no-default-skips"
    lab.gfxgate("skips", "list", "test_same", *rules).exits(0, "error: not close")
    results = [
        result("test_same", "failed", "Scalars are not close!\nExpected 1"),
        result("test_other", "failed", "HIP error: invalid device function"),
    ]
    record(lab.path / "run", results)
    lab.gfxgate("skips", "audit", *rules, "--repeat", "0", "--runs", "run").exits(
        0,
        'test_same: raises "Scalars are not close!"',
        'test_other: its error "not close" no longer matches; it raises "HIP error: invalid device',
    )


def test_an_audits_own_runs_never_remove_a_rule_that_it_found_needed(lab):
    lab.tests('def test_x(): assert not first_time("x")')
    rules = *lab.rules({"tests": "test_x", "action": "xfail"}), "--no-default-skips"
    first = lab.options(*rules, "--repeat", "2", "--out", "a", "--retries", "3")
    lab.gfxgate("skips", "audit", *first).exits(0, "1 still needed", "--retries has no effect")
    lab.gfxgate("skips", "audit", *rules, "--repeat", "0", "--runs", "a", "--write").exits(0)
    assert "test_x" in lab.read("rules.toml")


def test_audit_offers_only_the_flags_that_it_honours(lab):
    offered = lab.gfxgate("skips", "audit", "--help").out.split()
    assert "--timeout" in offered
    assert not {"--retries", "--debug", "--known-failures", "--resume", "--dry-run"} & set(offered)
    lab.gfxgate("skips", "audit", "--dry-run").exits(2, "cannot be used here")


def test_a_suffix_is_taken_in_any_case(lab):
    lab.write("Disabled.JSON", '{"test_x (__main__.TestA)": ["", []]}')
    lab.gfxgate("skips", "import", "Disabled.JSON", "--out", "new").exits(0, "1 name")
    lab.write("old/PyTorch_2.9.PY", 'skip_tests = {"common": {"a": ["test_old"]}}')
    lab.rules({"tests": "test_mine"}, name="mine/RULES.TOML")
    paths = [lab.path / "old", lab.path / "mine"]
    rules = load.load(catalog.load(), paths, shipped=False).checked().rules
    assert [(rule.tests, rule.torch) for rule in rules] == [
        (("*test_old*",), ("2.9",)),
        (("test_mine",), ()),
    ]


def test_a_narrowed_run_does_not_clear_a_name_that_may_stand_for_more_tests(lab):
    record(lab.path / "run", [result("test_x")], options=Options(keyword="TestA"))
    rules = *lab.rules({"tests": ["test_x", "TestA::test_x"]}), "--no-default-skips"
    audit = lab.gfxgate("skips", "audit", *rules, "--repeat", "0", "--runs", "run", "--write")
    audit.exits(0, "test_x: it passed, but only in runs that may have left out")
    assert 'tests = ["test_x"]' in lab.read("rules.toml")
