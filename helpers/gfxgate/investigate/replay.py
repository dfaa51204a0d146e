"""Making the request that sets a recorded run up again. The record is data, and is checked."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from gfxgate import console, versions
from gfxgate.catalog import Catalog
from gfxgate.errors import BadInput
from gfxgate.ids import normalize
from gfxgate.investigate import trust
from gfxgate.options import Options
from gfxgate.provision import indexes
from gfxgate.provision.install import is_reserved
from gfxgate.provision.source import COMMIT
from gfxgate.records import Run
from gfxgate.request import Request
from gfxgate.results.merge import Merged
from gfxgate.results.outcomes import FAILURES, Result
from gfxgate.runner.variables import STEERING
from gfxgate.text import REDACTED, nearest, redact, some

# A value that is a switch, a number or a setting cannot name a program or a library to load.
_HARMLESS_VALUE = re.compile(r"[\w:,=+-]*|[\d.]+", re.ASCII)
_NAMES_CODE = re.compile(
    "LIB|PLUGIN|PATH|DIR|FILE|HOME|COMPILER|CXX|_CC|CMD|COMMAND|MODULE|BACKEND|PASS"
)
# Each run sets these for itself.
_OWN = re.compile(
    r"PYTORCH_TEST_WITH_(ROCM|INDUCTOR)|PYTORCH_TESTING_DEVICE_ONLY_FOR|MIOPEN_CUSTOM_CACHE_DIR|\w+_VISIBLE_DEVICES"
)


def request_like(run: Run, flags: Mapping[str, Any], catalog: Catalog, *, trusted: bool) -> Request:
    """The user's `flags` have the say over anything in the record."""
    if not run.wheel or not versions.is_version(run.version):
        raise BadInput(f"that run never got as far as a wheel ({run.reason}). Start a new one.")
    places = dict(_wheel_places(run, flags, catalog)) | dict(_source_places(run, flags, catalog))
    trust.confirm(
        (
            (f"--{name.replace('_', '-')}", place)
            for name, value in places.items()
            for place in ([value] if isinstance(value, str) else value)
        ),
        granted=trusted,
    )
    fields: dict[str, Any] = {
        "family": run.cell.family,
        "suite": run.cell.suite,
        "rocm_devel": run.options.rocm_devel,
        "allow_version_mismatch": run.options.allow_version_mismatch,
        "timeout": run.options.timeout,
        "startup_timeout": run.options.startup_timeout,
        "speedups": run.options.speedups,
        "host_check": run.options.host_check,
        "retries": 0,
        "default_skips": False,
    }
    fields |= places | dict(flags)
    fields["env"] = (*_variables(run), *flags.get("env", ()))
    if not fields.get("venv"):
        if not re.fullmatch(r"3\.\d+", run.cell.python):
            raise BadInput(
                f"that run's Python is {run.cell.python!r}, which is none. Is it damaged?"
            )
        exact = (
            {} if fields.get("wheel") else {"torch_version": run.version, "torch": run.cell.channel}
        )
        fields = {"python": run.cell.python} | ({} if "torch_version" in flags else exact) | fields
        fields.setdefault("index", _index_name(run, catalog) or "")
        fields["pin"] = (*_pins(run, flags.get("pin", ())), *flags.get("pin", ()))
    if not fields.get("pytorch_dir") and run.source and COMMIT.fullmatch(run.source.commit):
        fields.setdefault("ref", run.source.commit)
    if run.options.pytest_arg and "pytest_arg" not in flags:
        console.warn(
            f"not replayed, since they could load code: --pytest-arg {some(run.options.pytest_arg)}"
        )
    request = Request.of(Options(**fields), catalog)
    return dataclasses.replace(request, rules=request.rules + run.rules * (not run.options.debug))


def _wheel_places(
    run: Run, flags: Mapping[str, Any], catalog: Catalog
) -> Iterator[tuple[str, Any]]:
    assert run.wheel
    options = run.options
    if flags.keys() & {"venv", "wheel", "index"}:
        return
    if options.venv and Path(options.venv).is_dir():
        yield "venv", options.venv
        return
    if options.wheel and all(Path(file).is_file() for file in options.wheel):
        yield "wheel", options.wheel
    elif options.wheel or options.venv:
        console.warn(f"the run's own copy of torch {run.version} is not here; looking on the index")
    if (address := run.wheel.index or options.index) and _index_name(run, catalog) is None:
        yield (
            "index",
            _usable(options.index if options.index in trust.remembered() else address, "--index"),
        )


def _index_name(run: Run, catalog: Catalog) -> str | None:
    """What the user's settings call the run's index. Empty if it is one of the channel's own."""
    address = (run.wheel.index if run.wheel else "") or run.options.index
    family, channel = catalog.family(run.cell.family), catalog.channel(run.cell.channel)
    for name in ("", *catalog.indexes):
        with suppress(BadInput):  # The family has no folder there.
            if address in (name, *map(str, indexes.places(catalog, channel, family, name))):
                return name
    return None


def _source_places(
    run: Run, flags: Mapping[str, Any], catalog: Catalog
) -> Iterator[tuple[str, Any]]:
    if not run.source or flags.keys() & {"pytorch_dir", "source_url"}:
        return
    if not run.source.fetched and Path(run.source.path, "test").is_dir() and "ref" not in flags:
        yield "pytorch_dir", run.source.path
    elif not run.source.fetched:
        console.warn(f"the run's checkout, {run.source.path}, is not here; fetching the tests")
    elif run.source.repository not in map(redact, catalog.channel(run.cell.channel).repositories):
        yield "source_url", _usable(run.source.repository, "--source-url")


def _usable(address: str, flag: str) -> str:
    if REDACTED in address:
        raise BadInput(f"{address} needs credentials, which no run keeps. Give it with {flag}.")
    return address


def _variables(run: Run) -> Iterator[str]:
    asked = {pair.partition("=")[0] for pair in run.options.env}
    for name, value in run.variables.items():
        if _OWN.fullmatch(name):
            continue
        if (
            STEERING.fullmatch(name)
            and _HARMLESS_VALUE.fullmatch(value)
            and not _NAMES_CODE.search(name)
        ):
            yield f"{name}={value}"
        elif STEERING.fullmatch(name) or name in asked or name.endswith("_TESTS_FILE"):
            console.warn(
                f"not replayed, since it could name code or a file: {name}={value}. Use --env."
            )


def _pins(run: Run, given: Sequence[str]) -> Iterator[str]:
    """These only constrain: no package is installed because the record names it."""
    overridden = {re.split(r"[^\w.-]", pin)[0].lower() for pin in given}
    for name, version in run.packages.items():
        sound = re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name) and versions.is_version(
            version
        )
        if sound and not is_reserved(name) and name not in overridden:
            yield f"{name}=={version.strip()}"


def chosen(merged: Merged, ids: Sequence[str]) -> list[Result]:
    """The results that `ids` name, in all their variants; or else the run's failures."""
    if not ids:
        return [result for result in merged.results if result.outcome in FAILURES]
    wanted = dict.fromkeys(map(normalize, ids))
    found = [result for result in merged.results if result.id in wanted]
    for test in wanted.keys() - {result.id for result in found}:
        near = (result.id for result in merged.results if result.file == test.partition("::")[0])
        raise BadInput(
            f"that run has no {test}.{nearest(test, list(near)[:5000]) or ' Give a whole id.'}"
        )
    return found


def predecessors(merged: Merged, target: Result) -> list[str]:
    """The tests that ran before it in the same process, in their order."""
    if not target.attempts or target.is_file:
        return []
    own = target.attempts[0]
    earlier = {
        attempt.position: result.id
        for result in merged.results
        if result.file == target.file and not result.is_file
        for attempt in result.attempts
        if attempt.worker == own.worker and attempt.position < own.position
    }
    return [earlier[position] for position in sorted(earlier)]


def of_results(request: Request, merged: Merged, results: Sequence[Result]) -> Request:
    """A request for these tests: each alone, or with --in-order after its predecessors."""
    in_order = request.options.in_order
    tests = [
        test
        for one in results
        for test in [*(predecessors(merged, one) if in_order else ()), one.id]
    ]
    variants = {result.variant for result in results}
    variant = variants.pop() if len(variants) == 1 else None
    if request.options.variant is not None:
        variant = request.options.variant
    return narrowed(request, tests, isolate=not in_order, variant=variant)


def narrowed(request: Request, tests: Sequence[str], **changes: Any) -> Request:
    return request.with_options(ids=tuple(dict.fromkeys(tests)), **changes)
