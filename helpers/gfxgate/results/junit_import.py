"""Reading JUnit XML from pytest, from PyTorch's CI or from us, as results."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from gfxgate import files
from gfxgate.errors import BadInput
from gfxgate.records import Key
from gfxgate.results.outcomes import FAILURES, Attempt, Outcome, Result

_RERUNS = ("rerun", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_OUR_TYPES = {outcome.value: outcome for outcome in Outcome}


def read(paths: Iterable[Path]) -> list[Result]:
    """A test may stand in several files and several times in one, once for each attempt."""
    attempts: defaultdict[Key, list[Attempt]] = defaultdict(list)
    for path in paths:
        backend = re.search(r"(?:^|/)dist-(\w+)/", path.as_posix())
        for case in _parse(path).iter("testcase"):
            if key := _key_of(case, backend[1] if backend else ""):
                attempts[key] += _attempts_of(case)
    return [_result(key, own) for key, own in attempts.items()]


def _parse(path: Path) -> ElementTree.Element:
    text = files.read_text(path, 1024).lstrip()
    if "<!DOCTYPE" in text.partition("<testsuite")[0]:
        raise BadInput(f"{path} has a DOCTYPE, which JUnit files do not. Is it the right file?")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise BadInput(
            f"{path} is not valid XML ({error}). Fetch it again, or leave it out."
        ) from None
    if root.tag not in ("testsuites", "testsuite"):
        raise BadInput(f"{path} is not JUnit XML: its root is <{root.tag}>. Leave it out.")
    return root


def _key_of(case: ElementTree.Element, variant: str) -> Key | None:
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
    return "::".join([_file_of(module) + ".py", *classes, name]), variant


def _is_module(part: str) -> bool:
    return part.startswith("test_") or part.endswith("_test")


def _file_of(module: list[str]) -> str:
    """The path below the checkout's test folder, wherever pytest's root was."""
    below = module[module.index("test") + 1 :] if "test" in module[:-1] else module
    return "/".join(below)


def _attempts_of(case: ElementTree.Element) -> Iterator[Attempt]:
    try:
        seconds = float(case.get("time", "").replace(",", "") or 0)
    except ValueError:
        seconds = 0
    for child in case:
        if child.tag in _RERUNS:
            yield Attempt(Outcome.FAILED, seconds, message=child.get("message", ""))
    for tag, usual in (
        ("failure", Outcome.FAILED),
        ("error", Outcome.FAILED),
        ("skipped", Outcome.SKIPPED),
    ):
        if (found := case.find(tag)) is not None:
            kind = found.get("type", "")
            outcome = Outcome.XFAILED if kind == "pytest.xfail" else _OUR_TYPES.get(kind, usual)
            yield Attempt(
                outcome, seconds, message=found.get("message") or (found.text or "").strip()
            )
            return
    # In PyTorch's files, a case that holds nothing but reruns passed in the end.
    yield Attempt(Outcome.PASSED, seconds)


def _result(key: Key, attempts: list[Attempt]) -> Result:
    failed = next((one for one in attempts if one.outcome in FAILURES), None)
    passed = next((one for one in attempts if one.outcome is Outcome.PASSED), None)
    telling = failed or passed or attempts[0]
    outcome = Outcome.FLAKY if failed and passed else telling.outcome
    return Result(*key, outcome, (passed or telling).seconds, tuple(attempts), telling.message)
