"""Reading JUnit XML from pytest, from PyTorch's CI or from us, as results."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from gfxgate import ids
from gfxgate.records import Key
from gfxgate.results import junit_cases
from gfxgate.results.junit_cases import Case
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result
from gfxgate.tree import TEST_FOLDER

_RERUNS = ("rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_ENDINGS = {"failure": Outcome.FAILED, "error": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_TYPES = {outcome.value: outcome for outcome in Outcome} | {"pytest.xfail": Outcome.XFAILED}


def read(paths: Iterable[Path]) -> list[Result]:
    """A test may be in several files and several times in one, once for each attempt."""
    attempts: defaultdict[Key, list[Attempt]] = defaultdict(list)
    for path in paths:
        backend = re.search(r"(?:^|/)dist-(\w+)/", path.as_posix())
        for case in junit_cases.read(path):
            if key := _key_of(case.attributes, backend[1] if backend else ""):
                attempts[key] += _attempts_of(case)
    return [_result(key, own) for key, own in attempts.items()]


def _key_of(case: dict[str, str], variant: str) -> Key | None:
    name, dotted = case.get("name", "").strip(), case.get("classname", "").strip()
    if not name:
        return None
    if ours := re.fullmatch(r"(.*) \[(\w+)\]", name):
        name, variant = ours.groups()
    if name.endswith(".py") or not dotted:  # A file that did not import.
        return _file_of(name.removesuffix(".py").split(".")) + ".py", variant
    parts = dotted.split(".")
    if file := case.get("file", "").strip().replace("\\", "/"):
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
            yield Attempt(_TYPES.get(found.type, usual), seconds, message=found.message.strip())
            return
    # In PyTorch's files, a case that holds nothing but reruns passed in the end.
    yield Attempt(Outcome.PASSED, seconds)


def _result(key: Key, attempts: list[Attempt]) -> Result:
    failed = next((one for one in attempts if one.outcome in FAILURES), None)
    passed = next((one for one in attempts if one.outcome is Outcome.PASSED), None)
    decisive = failed or passed or attempts[0]
    outcome = Outcome.FLAKY if failed and passed else decisive.outcome
    return Result(*key, outcome, (passed or decisive).seconds, tuple(attempts), decisive.message)
