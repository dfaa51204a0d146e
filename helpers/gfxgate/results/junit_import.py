"""Reading JUnit XML from pytest, from PyTorch's CI or from us, as results."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from gfxgate import ids
from gfxgate.records import Key
from gfxgate.results import junit_cases, junit_series
from gfxgate.results.junit_cases import Case
from gfxgate.results.junit_series import Origin, Series, Session
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result
from gfxgate.results.summaries import in_utc
from gfxgate.tree import TEST_FOLDER

_BACKEND = re.compile(r"dist-(gloo|mpi|nccl|ucc|xccl)(?:-init-\w+)?")
"""The folder in which run_test.py keeps the reports of one backend."""
_RERUNS = ("rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_ENDINGS = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_TYPES = {
    Outcome.FAILED: {one.value: one for one in (*FAILURES, Outcome.NOT_RUN)},
    Outcome.SKIPPED: {one.value: one for one in Outcome} | {"pytest.xfail": Outcome.XFAILED},
}
"""What the `type` of an ending may refine its outcome to. None turns a failure into a pass."""
UNNAMED = "(unnamed)"
_in_utc = functools.lru_cache(in_utc)


def read(paths: Iterable[Path]) -> list[Result]:
    """One result for each test. It may be in several files, and several times in one."""
    return [series.result for series in read_series(paths)]


def read_series(paths: Iterable[Path]) -> list[Series]:
    return junit_series.gather(one for path in paths for one in _sessions_in(path))


def _sessions_in(path: Path) -> Iterator[tuple[Key, Origin, Session]]:
    backends = [found[1] for part in path.parent.parts if (found := _BACKEND.fullmatch(part))]
    sessions: dict[tuple[Key, int, tuple[str, ...]], Session] = {}
    for case in junit_cases.read(path):
        if key := _key_of(case, backends[-1] if backends else ""):
            # Two tests have one id if they differ only by an address, or by pytest's root.
            names = tuple(case.attributes.get(name, "") for name in ("name", "classname", "file"))
            session = sessions.setdefault((key, case.suite, names), Session(_in_utc(case.started)))
            session.attempts += _attempts_of(case)
    origin, seen = junit_series.origin_of(path), Counter[Key]()
    for (key, _, _), session in sessions.items():
        seen[key] += 1
        yield key, origin if seen[key] == 1 else (*origin, f"#{seen[key]}"), session


def _key_of(case: Case, variant: str) -> Key | None:
    name, dotted = (case.attributes.get(part, "").strip() for part in ("name", "classname"))
    if not name:  # pytest leaves an empty case when it is interrupted.
        failed = any(one.outcome in FAILURES for one in _attempts_of(case))
        return (ids.join(dotted or UNNAMED, UNNAMED), variant) if failed else None
    if ours := re.fullmatch(r"(.*) \[(\w+)\]", name):
        name, variant = ours.groups()
    if name.endswith(".py") or not dotted:  # A file that did not import.
        return _file_of(name.removesuffix(".py").split(".")) + ".py", variant
    parts = dotted.split(".")
    if file := case.attributes.get("file", "").strip().replace("\\", "/"):
        module = file.removesuffix(".py").split("/")
        classes = parts[parts.index(module[-1]) + 1 :] if module[-1] in parts else parts[-1:]
    else:
        cut = max(
            (n + 1 for n, part in enumerate(parts) if _is_module(part)), default=len(parts) - 1
        )
        module, classes = parts[: cut or 1], parts[cut or 1 :]
    name = re.sub(r"(?<= at 0x)[0-9a-fA-F]+", "", name)
    return ids.join(_file_of(module) + ".py", *classes, name), variant


def _is_module(part: str) -> bool:
    return part.startswith("test_") or part.endswith("_test")


def _file_of(module: list[str]) -> str:
    """The path below the checkout's test folder, wherever pytest's root was."""
    below = module[module.index(TEST_FOLDER) + 1 :] if TEST_FOLDER in module[:-1] else module
    return "/".join(below)


def _seconds(text: str) -> float:
    """Writers use their locale: 1,5 and 1.5 are the same, and so are 1.234,5 and 1,234.5."""
    digits = "".join(text.split())
    mark = max(",.", key=digits.rfind)
    whole, _, fraction = digits.rpartition(mark) if digits.count(mark) == 1 else (digits, "", "")
    try:
        seconds = float(re.sub("[,.']", "", whole) + (f".{fraction}" if fraction else ""))
    except ValueError:
        return 0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0


def _attempts_of(case: Case) -> Iterator[Attempt]:
    seconds = _seconds(case.attributes.get("time", ""))
    for child in case.children:
        if child.tag in _RERUNS:
            yield Attempt(Outcome.FAILED, seconds, message=child.message.strip())
    for tag, usual in _ENDINGS.items():
        if found := next((child for child in case.children if child.tag == tag), None):
            outcome = _TYPES[usual].get(found.type, usual)
            yield Attempt(outcome, seconds, message=found.message.strip())
            return
    # In PyTorch's files, a case that holds nothing but reruns passed in the end.
    yield Attempt(Outcome.PASSED, seconds)
