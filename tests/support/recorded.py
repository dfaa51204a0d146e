"""Run folders written without running anything, for results that would take too long to make."""

from msgspec.structs import replace

from gfxgate import reports
from gfxgate.records import Cell, Collection, Gpu, Host, Plan, Rule, Run, Task, Wheel
from gfxgate.results.folder import RunFolder
from gfxgate.results.merge import Survey
from gfxgate.results.outcomes import Attempt, Outcome, Result, RuleNote
from gfxgate.results.verdict import concluded

OLD_CELL, UNSEEN_CELL, NEW_CELL = (
    f"2.10-{family}-linux-py3.12-core" for family in ("gfx1151", "gfx120X", "gfx94X")
)
NOT_CLOSE = """AssertionError: Tensor-likes are not close!

Mismatched elements: 3 / 64 (4.7%)
Greatest absolute difference: 0.25 at index (1,) (up to 1e-05 allowed)
Greatest relative difference: inf at index (1,) (up to 1.3e-06 allowed)"""


def result(test, outcome="passed", message="", seconds=0.01, variant="", **evidence):
    attempt = Attempt(Outcome(outcome), seconds, "1-0001", message=message, **evidence)
    test = test if ".py" in test else f"test_a.py::TestA::{test}"
    return Result(test, variant, Outcome(outcome), seconds, (attempt,), message)


def raised(
    test,
    message=NOT_CLOSE,
    function="",
    source="self.assertEqual(out, ref)",
    root="/src/pytorch/test",
    line=12,
    **evidence,
):
    """A failure with a traceback, as PyTorch's assertEqual leaves one."""
    detail = f"""Traceback (most recent call last):
  File "{root}/test_a.py", line {line}, in {function or test}
    {source}
  File "/venv/site-packages/torch/testing/_internal/common_utils.py", line 4094, in assertEqual
    raise error_metas.pop()[0].to_error(
{message}"""
    return result(test, "failed", message, detail=detail, **evidence)


def record(path, results, family="gfx110X", channel="2.10", suite="core", **fields):
    keys = dict.fromkeys((one.file, one.variant) for one in results)
    run = Run(
        cell=Cell(channel, family, "linux", "3.12", suite),
        wheel=Wheel("2.10.0+rocm7.13.0", rocm="7.13.0"),
        plan=Plan(tuple(Task(*key) for key in keys)),
        collections=tuple(Collection(*key, 1, "") for key in keys),
        started="2026-01-01T00:00:00",
        finished="2026-01-01T01:00:00",
    )
    reports.write_run(RunFolder(path), concluded(replace(run, **fields), results), results)
    return path


def night(path):
    """The report of three cells against a baseline, and its folder.

    gfx1151 has three old failures, gfx94X a new NaN, and gfx120X is not in the baseline.
    """
    skip = Rule("test_a.py", ("test_hidden",), "Hangs.", source="rules.toml:1")
    xfail = Rule("test_a.py", ("test_excused",), "Imprecise.", "xfail", source="rules.toml:7")
    tries = [Attempt(Outcome.FAILED, message=f"{n} try") for n in ("first", "second")]
    shared = [
        result("test_big", "skipped", "<b>needs</b> 80 GB"),
        Result("test_a.py::TestA::test_hidden", "", Outcome.DESELECTED, rule=RuleNote.of(skip)),
        replace(result("test_wobbly", "flaky"), attempts=(*tries, Attempt(Outcome.PASSED))),
        result("test_b.py::test_slow", seconds=9),
    ]

    def excused(message):
        failure = raised("test_excused", message)
        return replace(failure, outcome=Outcome.XFAILED, rule=RuleNote.of(xfail))

    convs = [raised(f"test_conv_{n}", function="test_conv") for n in range(3)]
    old = [*convs, result("test_softmax"), excused("AssertionError: Scalars are not close!")]
    sound = [*(result(one.id) for one in convs), excused("HIP error: invalid device function")]
    nan = raised("test_softmax", NOT_CLOSE.replace("0.25", "nan"), output="a warning of MIOpen")
    record(path / "before/a", shared + old, "gfx1151")
    record(path / "before/b", [*shared, *sound, result("test_softmax")], "gfx94X")

    tonight = {"started": "2026-01-02T00:00:00", "rules": (skip, xfail)}
    hits = {skip.source: 1, xfail.source: 1}
    gpu = Gpu("0", "Instinct MI300X", "gfx942", identity="0000:03:00")
    host = Host(name="node7", runner="gpu-3", system="Ubuntu 24.04", kernel="6.8.0", gpus=(gpu,))
    record(
        path / "now/a",
        shared + old,
        "gfx1151",
        rule_hits=hits,
        hosts=(Host(name="node1", job_url="javascript:alert(1)"),),
        **tonight,
    )
    record(
        path / "now/b",
        [*shared, *sound, nan],
        "gfx94X",
        rule_hits=hits,
        gpus=(gpu,),
        driver="amdgpu 6.14.14",
        hosts=(replace(host, job_url="https://ci.example.invalid/job (1)"),),
        kernel_log=("amdgpu: ring gfx timeout",),
        unavailable=("scipy",),
        **tonight,
    )
    record(path / "now/c", [convs[0], shared[-1]], "gfx120X", **tonight)
    surveys = [Survey.of([str(path / name)]) for name in ("now", "before")]
    return reports.write_merged(path / "report", *surveys), path / "report"
