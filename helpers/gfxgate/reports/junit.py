"""junit.xml: one case a test, in the dialect that both Jenkins and GitHub's readers take."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from gfxgate import files, ids
from gfxgate.records import Run, label
from gfxgate.results.outcomes import Kind, Outcome, Result
from gfxgate.text import first_line, printable

_HEAD, _FOOT = (
    b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="gfxgate">\n',
    b"</testsuites>\n",
)
_BY_KIND = {
    Kind.FAILED: "failure",
    Kind.DIED: "error",
    Kind.SKIPPED: "skipped",
    Kind.NOT_RUN: "skipped",
}
_ELEMENTS = {one: _BY_KIND[one.kind] for one in Outcome if one.kind is not Kind.OK}
_ELEMENTS[Outcome.XFAILED] = "skipped"


def write(path: Path, run: Run, results: Sequence[Result]) -> None:
    with files.replacing(path) as stream:
        stream.write(_HEAD)
        stream.writelines(text.encode() for text in _suites(run, results))
        stream.write(_FOOT)


def join(path: Path, parts: Iterable[Path]) -> None:
    """One file from those of several cells. Class names gain the cell, to keep the cases apart."""
    with files.replacing(path) as stream:
        stream.write(_HEAD)
        for part in parts:
            body = part.read_bytes().removeprefix(_HEAD).removesuffix(_FOOT)
            cell = part.parent.name.replace(".", "_").encode()
            stream.write(body.replace(b'<testcase classname="', b'<testcase classname="%s.' % cell))
        stream.write(_FOOT)


def _suites(run: Run, results: Sequence[Result]) -> Iterator[str]:
    for (file, variant), group in groupby(results, lambda one: (ids.file_of(one.id), one.variant)):
        cases = list(group)
        name = _text(f"{run.cell.name}/{label(file, variant)}")
        kinds = Counter([_ELEMENTS.get(case.outcome) for case in cases])
        yield (
            f'<testsuite name="{name}" tests="{len(cases)}" '
            f'failures="{kinds["failure"]}" errors="{kinds["error"]}" skipped="{kinds["skipped"]}" '
            f'time="{sum([case.seconds for case in cases]):.3f}">\n'
            f'<properties><property name="verdict" value="{run.verdict}"/></properties>\n'
        )
        yield _cases(file, variant, cases)
        yield "</testsuite>\n"


def _cases(file: str, variant: str, results: Sequence[Result]) -> str:
    """This runs for every result of a night, so one call checks all the names of a file."""
    module, start = _text(ids.module_of(file)), len(file + ids.SEPARATOR)
    names = [result.id[start:] or file for result in results]
    if (joined := "".join(names)) != _text(joined):
        names = list(map(_text, names))
    suffix, passed = _text(label("", variant)), Outcome.PASSED
    lines, last_owner, classname = [], "", module
    for result, (owner, name) in zip(results, map(ids.split_class, names), strict=True):
        if owner != last_owner:
            last_owner = owner
            classname = f"{module}.{owner.replace(ids.SEPARATOR, '.')}" if owner else module
        end = "/>" if result.outcome is passed else f">{_body(result)}</testcase>"
        lines.append(
            f'<testcase classname="{classname}" name="{name}{suffix}" '
            f'time="{result.seconds:.3f}"{end}\n'
        )
    return "".join(lines)


def _body(result: Result) -> str:
    outcome, element = result.outcome, _ELEMENTS.get(result.outcome)
    if outcome is Outcome.SKIPPED:
        return _skipped(result.message)
    message = (
        result.rule.reason
        if result.rule and outcome in (Outcome.XFAILED, Outcome.XPASSED)
        else result.message
    )
    attempts = "\n\n".join(
        f"Attempt {number}: {attempt.outcome}\n{attempt.detail or attempt.message}".strip()
        for number, attempt in enumerate(result.attempts, 1)
    )
    if element == "skipped":
        excused = outcome is Outcome.XFAILED and result.rule
        return _skipped(message, outcome, attempts if excused else None)
    if element is None:  # A retried pass is no failure, but its attempts are worth keeping.
        return f"<system-out>{outcome}\n{_text(attempts)}</system-out>"
    output = result.attempts[0].output if result.attempts else ""
    opening = f'<{element} type="{outcome}" message="{_text(first_line(message, 500))}">'
    printed = f"<system-out>{_text(output)}</system-out>" if output else ""
    return f"{opening}{_text(attempts)}</{element}>{printed}"


@functools.lru_cache(maxsize=256)  # Neighbouring tests mostly skip for one reason.
def _skipped(message: str, outcome: Outcome = Outcome.SKIPPED, detail: str | None = None) -> str:
    prefix = "" if outcome is Outcome.SKIPPED else f"{outcome}: "
    opening = f'<skipped type="{outcome}" message="{_text(prefix + first_line(message, 500))}"'
    if detail is None and "\n" not in message.strip():
        return f"{opening}/>"
    return f"{opening}>{_text(message if detail is None else detail)}</skipped>"


def _text(text: str) -> str:
    plain = printable(text).replace("&", "&amp;").replace("<", "&lt;")
    return plain.replace(">", "&gt;").replace('"', "&quot;")
