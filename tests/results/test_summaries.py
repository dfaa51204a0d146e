"""What the terminal, summary.md, junit.xml and GitHub's log say about failures."""

from xml.etree import ElementTree

import pytest

import recorded
from gfxgate.reports import github, terminal
from gfxgate.reports.model import Report
from gfxgate.results import merge
from recorded import NEW_CELL, OLD_CELL, UNSEEN_CELL, raised, record


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    return recorded.night(tmp_path_factory.mktemp("night"))


def report_of(folder):
    merged = merge.one(str(folder))
    return Report.of(merged.run, merged.results)


def test_a_failing_run_prints_the_traceback_the_output_and_what_to_try(lab):
    lab.tests("""
        def test_bad():
            print("what it printed")
            raise AssertionError("Tensor-likes are not close!\\n\\nMismatched elements: 1 / 2")
        def test_dies(): segfault()
    """)
    out = lab.run("--retries", "0").exits(1).out
    for phrase in ("in test_bad\n", "what it printed", "in test_dies\n", "gfxgate issue\n"):
        assert phrase in out
    assert out.count("\n  Mismatched elements: 1 / 2") == 1
    assert "gfxgate debug test_a.py::test_bad\n" in out
    assert "pluggy" not in out


def test_many_failures_are_printed_in_full_only_when_verbose(tmp_path, capsys):
    report = report_of(record(tmp_path, [raised(f"test_{n}") for n in range(30)]))
    for verbose, tracebacks, causes in ((False, 0, 10), (True, 30, 30)):
        terminal.show(report, tmp_path, verbose)
        out = capsys.readouterr().out
        assert (out.count("Traceback"), out.count("\ncause: ")) == (tracebacks, causes)


def test_the_terminal_puts_new_failures_first_and_names_cells(night, capsys):
    terminal.show(*night)
    out = capsys.readouterr().out
    listed = [line.split("::")[-1] for line in out.splitlines() if line.startswith("  failed ")]
    assert listed[:3] == [
        f"test_softmax in {NEW_CELL} (new)",
        f"test_conv_0 in {UNSEEN_CELL} (never compared)",
        f"test_conv_0 in {OLD_CELL} (known since 2026-01-01 (2.10.0+rocm7.13.0))",
    ]
    assert f"test_wobbly in {OLD_CELL}, {NEW_CELL}: first try" in out
    assert f"test_excused in {NEW_CELL}: HIP error: invalid device function" in out
    assert "Failures: 1 new, 1 never compared, 3 known" in out


def test_the_summary_puts_new_failures_first_and_says_where_it_ran(night):
    summary = (night[1] / "summary.md").read_text("utf-8")
    cause, test, rerun = summary.partition("by cause (5)\n\n")[2].splitlines()[:3]
    assert "(NaN in test_a.py:test_softmax" in cause
    assert test.endswith(f"test_softmax` in `{NEW_CELL}` **new**")
    assert "--family gfx94X" in rerun
    for phrase in (
        f"test_wobbly` in `{OLD_CELL}`, `{NEW_CELL}`",
        f"test_excused` in `{NEW_CELL}`: `HIP error: invalid device function`",
        "[`gpu-3`](https://ci.example.invalid/job%20%281%29)",
        "ring gfx timeout",
        "Missing packages (1)\n\n- `scipy`",
    ):
        assert phrase in summary
    assert "javascript:" not in summary
    own = (night[1] / "cells" / NEW_CELL / "summary.md").read_text("utf-8")
    assert "Ubuntu 24.04, kernel 6.8.0; GPU 0 (Instinct MI300X, gfx942, 0000:03:00)" in own


def test_junit_holds_what_an_excused_test_raised(night):
    cases = ElementTree.parse(night[1] / "cells" / NEW_CELL / "junit.xml")
    assert "invalid device function" in cases.find(".//*[@name='test_excused']/skipped").text


def test_no_text_of_a_test_is_a_command_to_github(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    forged = "##[error]one\n::error::two\r  ::stop-commands::three"
    report = report_of(record(tmp_path, [raised("test_x[##[error]]", forged, output=forged)]))
    terminal.show(report, tmp_path)
    github.publish(report)
    out = capsys.readouterr().out
    assert "##[" not in out
    assert [line[:14] for line in out.splitlines() if line.strip().startswith("::")] == [
        "::error title="
    ]
