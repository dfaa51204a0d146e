"""compare, with and without --parity."""

import csv
import io
import subprocess
import sys

import pytest

from gfxgate.options import Options
from gfxgate.records import Wheel
from gfxgate.results.outcomes import Outcome, Result, RuleNote
from lab import passing
from recorded import record, result

PYTORCH_XML = """<testsuites><testsuite>
<testcase classname="TestA" name="test_retried" file="nn/test_a.py" time="1"><rerun message="once"/></testcase>
<testcase classname="TestA" name="test_new_process" file="nn/test_a.py"><failure message="first"/></testcase>
<testcase classname="TestA" name="test_new_process" file="nn/test_a.py"/>
<testcase classname="TestA" name="test_broken" file="nn/test_a.py"><rerun/><failure message="always"/></testcase>
<testcase classname="TestA" name="test_expected" file="nn/test_a.py"><skipped type="pytest.xfail"/></testcase>
</testsuite></testsuites>"""


def shifts(ran):
    lists = {
        kind: found for kind, found in ran.json.items() if kind not in ("warnings", "environment")
    }
    return {
        kind: [one["id"].rpartition("::")[2] for one in found]
        for kind, found in lists.items()
        if found
    }


def test_every_kind_of_change(lab):
    same = [result("same"), result("still_bad", "failed")]
    before = [
        result("breaks"),
        result("mended", "crashed"),
        result("hides"),
        result("goes"),
        result("drags", seconds=2),
        result("waits"),
    ]
    after = [
        result("breaks", "timed-out"),
        result("mended"),
        result("hides", "skipped"),
        result("comes"),
        result("drags", seconds=9),
        result("waits", "not-run"),
    ]
    record(lab.path / "a", same + before, packages={"numpy": "1.0"}, driver="6.1")
    record(
        lab.path / "b",
        same + after,
        packages={"numpy": "2.0"},
        driver="6.2",
        wheel=Wheel("2.10.0+rocm10.0", rocm="10.0"),
    )
    assert shifts(lab.gfxgate("compare", "a", "b", "--json").exits(1)) == {
        "newly_failing": ["breaks"],
        "fixed": ["mended"],
        "newly_skipped": ["hides"],
        "added": ["comes"],
        "gone": ["goes"],
        "not_run": ["waits"],
        "slower": ["drags"],
    }
    lab.gfxgate("compare", "a", "b").exits(
        1, "ROCm: 7.13.0 -> 10.0", "package numpy: 1.0 -> 2.0", "driver: 6.1 -> 6.2"
    )
    lab.gfxgate("compare", "a", "a").exits(0, "0 newly failing")


def test_a_small_rerun_is_not_taken_for_lost_tests(lab):
    record(lab.path / "full", [result(f"test_{n}") for n in range(50)])
    record(
        lab.path / "rerun", [result("test_1")], options=Options(ids=("test_a.py::TestA::test_1",))
    )
    found = shifts(lab.gfxgate("compare", "full", "rerun", "--json").exits(0, "not alike"))
    assert {kind: len(tests) for kind, tests in found.items()} == {"not_run": 49}


def test_junit_from_pytest_and_from_us_reads_as_the_run_does(lab):
    lab.tests(
        passing("ok"),
        """
        class TestA:
            def test_bad(self): assert False
            @pytest.mark.parametrize('n', ['a.b'])
            def test_p(self, n): pytest.skip()
        """,
        name="nn/test_a.py",
    )
    ours = lab.run("--include", "nn/test_a").folder
    command = [sys.executable, "-m", "pytest", "test", "--junitxml=../plain.xml"]
    subprocess.run(command, cwd=lab.tree, env=lab.env, capture_output=True, check=False)
    for other in ("plain.xml", ours / "junit.xml"):
        assert shifts(lab.gfxgate("compare", other, ours, "--json").exits(0)) == {}


def test_junit_from_pytorchs_ci_with_reruns(lab):
    names = ("test_retried", "test_new_process", "test_broken", "test_expected")
    record(
        lab.path / "ours",
        [result(f"nn/test_a.py::TestA::{name}", variant="inductor") for name in names],
    )
    lab.write("reports/nn.test_a/1.xml", PYTORCH_XML.encode("utf-8-sig"))
    assert shifts(lab.gfxgate("compare", "ours", "reports", "--json").exits(1)) == {
        "newly_failing": ["test_broken"]
    }


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("<testsuites><test", "not valid XML"),
        ("<html/>", "not JUnit"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>', "DOCTYPE"),
    ],
)
def test_other_xml_is_refused(lab, text, phrase):
    lab.write("bad.xml", text)
    lab.gfxgate("compare", "bad.xml", "bad.xml").exits(2, phrase)


@pytest.fixture
def parity(lab):
    conv = "inductor/test_x.py::T::test_conv2d"
    note = RuleNote("skips/a.toml:1", "skip", "Hangs on Windows.")
    shared = [result("test_both"), result("test_neither", "skipped")]
    record(
        lab.path / "cuda",
        [
            *shared,
            result(conv),
            result("test_ruled"),
            result("test_lost"),
            result("test_bad"),
            result("test_moved"),
            result("test_ours", "skipped"),
        ],
        family="cuda",
    )
    record(
        lab.path / "rocm",
        [
            *shared,
            result(conv, "skipped", "=HYPERLINK(1)"),
            Result("test_a.py::TestA::test_ruled", "", Outcome.DESELECTED, rule=note),
            result("test_bad", "failed"),
            result("test_moved", variant="inductor"),
            result("test_ours"),
        ],
    )

    def compare(*words):
        ran = lab.gfxgate("compare", "--parity", "cuda", "rocm", "--csv", "parity.csv", *words)
        ran.exits(0, "Disagreement: 37.50% (3 of 8", "1 pass on ROCm only")
        return {
            row["test_name"]: row for row in csv.DictReader(io.StringIO(lab.read("parity.csv")))
        }

    return compare


def test_parity(lab, parity):
    lab.write("mine.toml", '[[category]]\nname = "Windows"\nmessage = "on windows"\n')
    rows = parity("--categories", "mine.toml")
    assert {
        name: (row["status_rocm"], row["skip_reason"], row["message_rocm"])
        for name, row in rows.items()
    } == {
        "test_conv2d": ("SKIPPED", "PT2.0 - Convolution", "'=HYPERLINK(1)"),
        "test_ruled": ("SKIPPED", "Windows", "Hangs on Windows."),
        "test_lost": ("MISSED", "Misc", ""),
    }
    for pattern in ("(", " "):
        lab.write("mine.toml", f'[[category]]\nname = "x"\nmessage = "{pattern}"\n')
        lab.gfxgate("compare", "--parity", "cuda", "rocm", "--categories", "mine.toml").exits(
            2, "category 1"
        )


@pytest.mark.parametrize(
    ("delimiter", "encoding"),
    [(",", "utf-8"), (";", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")],
)
def test_notes_carry_over_however_the_spreadsheet_saved_them(lab, parity, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [
            ["Week 51"],
            [
                "Test_File",
                "test_class",
                "test_name",
                "test_config",
                "skip_reason",
                "assignee",
                " comments",
            ],
            [],
            [
                "test_a",
                "TestA",
                "test_lost ",
                "default",
                "Profiler",
                "BLAS team",
                "-1; größer,\nsee log",
            ],
            ["test_a", "TestA", "test_both", "default", "", "", "closed"],
        ]
    )
    lab.write("last.csv", text.getvalue().encode(encoding))
    for rows in (parity("--previous", "last.csv"), parity()):
        lost = rows["test_lost"]
        assert (lost["skip_reason"], lost["assignee"], lost["comments"]) == (
            "Profiler",
            "BLAS team",
            "'-1; größer,\nsee log",
        )
        assert (lost["existed_last_week"], rows["test_both"]["comments"]) == ("yes", "closed")
