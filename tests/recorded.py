"""Run folders written without running anything, for results that would take too long to make."""

from msgspec.structs import replace

from gfxgate import reports
from gfxgate.records import Cell, Collection, Plan, Run, Task, Wheel
from gfxgate.results.folder import RunFolder
from gfxgate.results.outcomes import Attempt, Outcome, Result
from gfxgate.results.verdict import concluded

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
