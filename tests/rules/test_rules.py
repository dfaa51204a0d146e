"""Rules in a run, and the files that hold them."""

import json

import jsonschema
import pytest
import tomli

from lab import OS, PYTHON, ROOT, passing

THEROCK = """\
import os
os.mkdir("executed")
skip_tests = {
    "common": {"a": ["test_Conv"]},
    "gfx94": {"a": {"test_other"}},
}
"""


def test_each_action(lab):
    lab.tests("""
        def test_add(): os.abort()
        def test_add_out(): pass
        def test_xfail_fails(): assert False
        def test_xfail_passes(): pass
        def test_xfail_crashes(): os.abort()
        def test_flaky_fails(): assert False
        def test_flaky_passes(): pass
        def test_flaky_hangs(): time.sleep(600)
    """)
    rules = lab.rules(
        {"tests": "test_xfail_*", "action": "xfail"},
        {"tests": ["test_flaky_*", "test_renamed"], "action": "flaky"},
        {"tests": ["test_add", "test_flaky_passes"], "action": "xfail"},
        {"tests": "test_add", "reason": "Takes the\nprocess down."},
        {"file": "test_not_in_this_run.py", "tests": "test_x"},
    )
    ran = lab.run(*rules, "--timeout", "2").exits(1, "Matched nothing: rules.toml:7 (test_renamed)")
    assert (
        list(ran.outcomes.values())
        == "deselected passed xfailed xpassed crashed flaky passed timed-out".split()
    )
    assert len(ran.results["test_xfail_fails"]["attempts"]) == 1
    assert ran.results["test_add"]["rule"]["source"] == "rules.toml:19"
    assert ran.record["rule_hits"] == {
        "rules.toml:1": 3,
        "rules.toml:7": 3,
        "rules.toml:13": 2,
        "rules.toml:19": 1,
    }
    assert ran.read("deselect.txt").endswith(
        "# Takes the process down. (rules.toml:19)\ntest_a.py::test_add\n"
    )

    fastest = lab.run(*rules, "--known-failures", "skip").exits(0)
    assert fastest.record["counts"]["deselected"] == 7


def test_names_match_whole_and_conditions_must_all_hold(lab):
    cases = {
        "test_p[1]": {"tests": "test_p[1]"},
        "TestA::test_same": {"tests": "TestA*::test_same"},
        "test_family": {"family": "gfx110X"},
        "test_target": {"family": ["gfx942", "gfx1100"]},
        "test_folder": {"family": "gfx110X-all"},
        "test_pattern": {"family": "gfx*", "os": OS, "python": PYTHON, "suite": "core"},
        "test_series": {"torch": "<=2.10", "rocm": "7.13"},
        "test_inherited": {"torch": ">=2.9"},
    }
    misses = {
        "test_case": {"tests": "test_CASE"},
        "test_sibling": {"family": "gfx1101"},
        "test_old": {"torch": "2.1"},
        "test_partly": {"torch": "2.10", "rocm": ">7.13"},
        "test_suite": {"suite": "inductor"},
    }
    plain = [name[5:] for name in cases | misses if name.isidentifier()]
    lab.tests(
        passing(*plain),
        """
        @pytest.mark.parametrize('n', [1, 11])
        def test_p(n): pass
        """,
        """
        class TestA:
            def test_same(self): pass
        class TestB(TestA): pass
        """,
    )
    ran = lab.run_on_gpu(
        *lab.rules(*({"tests": name} | rule for name, rule in (cases | misses).items()))
    )
    assert {name for name, outcome in ran.outcomes.items() if outcome == "deselected"} == set(cases)
    assert ran.read("summary.md").count("inherited from an older torch") == 1


def test_a_rule_for_all_tests_leaves_the_file_unimported(lab):
    lab.tests("tell('imported')", name="sub/test_a.py")
    lab.tests(passing("other"), name="test_b.py")
    ran = lab.run(*lab.rules({"file": "s*a.py", "tests": "*"}), "--include", "sub/test_a", "test_b")
    assert ran.exits(0).outcomes == {"sub/test_a.py": "deselected", "test_other": "passed"}
    assert not lab.lines("imported")


def test_shipped_rules_are_for_rocm_only_and_k_keeps_them_on(lab):
    lab.tests(passing("RNN_dropout_state", "RNN_dropout_state_too"), name="test_nn.py")
    assert list(lab.run("--family", "gfx110X", "-k", "RNN").outcomes.values()) == [
        "deselected",
        "passed",
    ]
    assert list(lab.run().outcomes.values()) == ["passed", "passed"]
    assert lab.gfxgate("skips", "list", "--family", "cuda", "--json").json == []


def test_debug_runs_only_what_rules_cover_and_isolates_the_dangerous(lab):
    lab.tests(passing("plain", "skip_1", "skip_2"), "def test_known(): assert False")
    rules = lab.rules({"tests": "test_skip_*"}, {"tests": "test_known", "action": "xfail"})
    ran = lab.run(*rules, "--debug", "--retries", "0").exits(1)
    assert ran.outcomes == {
        "test_skip_1": "passed",
        "test_skip_2": "passed",
        "test_known": "failed",
    }
    assert len({result["attempts"][0]["worker"] for result in ran.results.values()}) == 3


def test_therocks_lists_work_as_they_are_and_are_never_executed(lab):
    lab.tests(passing("Conv2d", "other", "old", "new"))
    lab.write("skip_tests/generic.py", THEROCK)
    lab.write("skip_tests/pytorch_2.9.py", 'skip_tests = {"common": {"nn": ["test_old"]}}')
    lab.write("skip_tests/pytorch_2.10.py", 'skip_tests = {"common": {"nn": ["test_new"]}}')
    lab.write("skip_tests/create_skip_tests.py", "raise SystemExit")

    def hidden(*words):
        ran = lab.run_on_gpu("--skips", "skip_tests", *words).exits(0, "its rules are broad")
        return [name for name, outcome in ran.outcomes.items() if outcome == "deselected"]

    assert hidden() == ["test_Conv2d", "test_new"]
    assert hidden("--pytorch-version", "2.9") == ["test_Conv2d", "test_old"]
    assert hidden("--pytorch-version", "all") == ["test_Conv2d", "test_old", "test_new"]
    assert not (lab.path / "executed").exists()
    lab.write("skip_tests/generic.py", "skip_tests = load()")
    lab.run("--skips", "skip_tests").exits(2, "generic.py:1: skip lists are read, never run")


CLEAN = '[[rule]]\nfile = "test_a.py"\ntests = ["test_x", "A::test_y"]\nreason = "Größe"\nos = "linux"\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" = ", "\u00a0= ").encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace('"test_x"', '" test_x\u00a0"')
        .replace('"linux"', '"linux "')
        .replace('"test_a', '" test/test_a')
        .encode(),
    ],
    ids=["bom", "utf-16", "ansi", "crlf", "spaces"],
)
def test_files_as_people_save_them_read_as_clean_ones(lab, saved):
    def read(content):
        lab.write("rules.toml", content)
        return lab.gfxgate(
            "skips", "list", "--skips", "rules.toml", "--no-default-skips", "--json"
        ).json

    assert read(saved) == read(CLEAN.encode())
    assert read(saved)[0]["tests"] == ["test_x", "A::test_y"]


def test_lint_reports_every_problem_with_its_line(lab):
    lab.write(
        "rules/a.toml",
        '''\
        [[rule]]
        file = "test_a.py"
        tests = "test_x"
        reason = """
        [[rule]]
        is only text here"""
        acton = "skip"
        torch = 2.10
        rocm = "=>7"
        family = ["gfx110", "nv*"]

        [[rule]]
        file = "test_a"
        tests = ["test_a.py::test_x", "test_y test_z"]
        ''',
    )
    lab.rules(
        {"tests": "test_x"}, {"tests": ["test_y", "test_x"], "action": "xfail"}, name="rules/b.toml"
    )
    lab.write("rules/c.toml", '[[rule]]\ntests = ["test_x"\n"test_y"]\n')
    lab.write("rules/d.toml", '[[rule]]\nreason = "a"\nreason = "b"\n')
    lab.write("rules/e.toml", "\n[[rules]]\n")
    expected = [
        ("a.toml:7", "Did you mean 'action'?"),
        ("a.toml:8", "quotes"),
        ("a.toml:9", "bad version '=>7'"),
        ("a.toml:10", "unknown family 'gfx110'"),
        ("a.toml:10", "unknown family 'nv*'"),
        ("a.toml:12", "no `reason`"),
        ("a.toml:13", "ends in .py"),
        ("a.toml:14", "not one test's name"),
        ("a.toml:14", "not one test's name"),
        ("c.toml:3", "not valid TOML"),
        ("d.toml:3", "not valid TOML"),
        ("e.toml:2", "Did you mean 'rule'?"),
        ("b.toml:6", "duplicate: test_x is already in rules/b.toml:1"),
    ]
    lines = lab.gfxgate("skips", "lint", "rules").exits(2).out.splitlines()
    for line, (place, phrase) in zip(lines[:-1], expected, strict=True):
        assert line.startswith(f"rules/{place}: ")
        assert phrase in line
    lab.run("--skips", "rules", "--suite", "smoke").exits(2, "12 problems")


def test_the_shipped_rules_pass_the_linter_and_the_schema(lab):
    lab.gfxgate("skips", "lint").exits(0, "0 problems")
    validator = jsonschema.Draft7Validator(json.loads(lab.gfxgate("skips", "schema").out))
    for path in (ROOT / "skips").glob("*.toml"):
        validator.validate(tomli.loads(path.read_text()))
    for bad in ({"acton": "skip"}, {"torch": "new"}, {"os": ["mac"]}, {"reason": ""}):
        assert not validator.is_valid({"rule": [tomli.loads(CLEAN)["rule"][0] | bad]})


def test_list_says_what_applies_and_why_a_test_is_hidden(lab):
    def ask(*words):
        return lab.gfxgate("skips", "list", "--torch", "2.10", "--family", "gfx1151", *words)

    test = "test/test_cuda.py::TestCuda::test_graph_error"
    ask("--os", "windows", test).exits(0, "decides: skip", "issues/999")
    ask("--os", "linux", "test_graph_error").exits(0, "but not for this os", "No rule applies")
    assert "test_grad_dtype" not in ask().out
    assert "test_upsamplingNearest2d_launch_rocm_cuda" in ask("--torch", "nightly").out
