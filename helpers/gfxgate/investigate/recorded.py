"""The request that sets a recorded run up again. A record may come from anyone, and is checked."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_origin

from gfxgate import console, versions
from gfxgate.catalog import Catalog
from gfxgate.checkout.fetch import COMMIT
from gfxgate.errors import BadInput
from gfxgate.install import indexes
from gfxgate.install.torch import is_reserved
from gfxgate.install.venv import Venv
from gfxgate.investigate import trust
from gfxgate.options import Options, Role, flags_of, type_of, with_role
from gfxgate.records import Run
from gfxgate.request import Request
from gfxgate.runner.variables import PER_MACHINE, STEERING
from gfxgate.text import REDACTED, redact, some

Flags = Mapping[str, Any]

# A value that is a switch, a number or a setting cannot name a program or a library to load.
_HARMLESS_VALUE = re.compile(r"[\w:,=+-]*|[\d.]+", re.ASCII)
_NAMES_CODE = re.compile(
    "LIB|PLUGIN|PATH|DIR|FILE|HOME|COMPILER|CXX|_CC|CMD|COMMAND|MODULE|BACKEND|PASS"
)
_SET_BY_EACH_RUN = re.compile(
    r"PYTORCH_TEST_WITH_(ROCM|INDUCTOR)|PYTORCH_TESTING_DEVICE_ONLY_FOR|\w+_VISIBLE_DEVICES"
)


def request_like(run: Run, flags: Flags, catalog: Catalog, *, trusted: bool) -> Request:
    """The user's `flags` override anything in the record."""
    if not run.wheel or not versions.is_version(run.version):
        raise BadInput(f"that run never got as far as a wheel ({run.reason}). Start a new one.")
    locations = dict(_wheel_locations(run, flags, catalog))
    locations |= _source_locations(run, flags, catalog)
    trust.confirm(
        (
            (flags_of(name)[0], where)
            for name, value in locations.items()
            for where in ([value] if isinstance(value, str) else value)
        ),
        granted=trusted,
    )
    fields = {name: value for name, value in run.options.to_reproduce().items() if _is_inert(name)}
    fields |= {"family": run.cell.family, "suite": run.cell.suite}
    fields |= {"retries": 0, "default_skips": False, **locations, **flags}
    own = trust.is_own(run)
    fields["env"] = (*_variables(run, flags.get("env", ()), own), *flags.get("env", ()))
    fields["pytest_arg"] = flags.get("pytest_arg") or _pytest_arguments(run, own)
    if not fields.get("venv"):
        fields = _build(run, fields, catalog) | fields
        fields["pin"] = (*_pins(run, flags.get("pin", ())), *flags.get("pin", ()))
    if not fields.get("pytorch_dir") and run.source and COMMIT.fullmatch(run.source.commit):
        fields.setdefault("ref", run.source.commit)
    if venv := _unchanged_venv(run, flags) if own else None:
        fields["no_install"] = True
    request = Request.of(Options(**fields), catalog, venv)
    return dataclasses.replace(request, rules=request.rules + run.rules * (not run.options.debug))


def _is_inert(name: str) -> bool:
    """Whether an option is a switch, a number or a choice, and so cannot name code."""
    return type_of(name) in (bool, int, float) or get_origin(type_of(name)) is Literal


def _build(run: Run, fields: Flags, catalog: Catalog) -> dict[str, str]:
    """The options that install the run's own build."""
    if not re.fullmatch(r"3\.\d+", run.cell.python):
        raise BadInput(f"that run's Python is {run.cell.python!r}, which is none. Is it damaged?")
    build = {"python": run.cell.python, "index": _index_name(run, catalog) or ""}
    if fields.get("wheel") or fields.get("torch_version"):
        return build
    return build | {"torch": run.cell.channel, "torch_version": run.version}


def _unchanged_venv(run: Run, flags: Flags) -> Path | None:
    """The venv that gfxgate or nox made for the run, if it still holds what it held then."""
    if not run.venv or run.options.venv or flags.keys() & with_role(Role.CHANNEL | Role.BUILD):
        return None
    venv = Venv(Path(run.venv))
    if not (run.wheel and (stamp := venv.stamp())):
        return None
    installed = {name: package.version for name, package in venv.installed().items()}
    same = stamp.wheel.files == run.wheel.files and installed.items() >= run.packages.items()
    return venv.path if same and stamp.wheel.version == run.version else None


def _wheel_locations(run: Run, flags: Flags, catalog: Catalog) -> Iterator[tuple[str, Any]]:
    assert run.wheel
    options = run.options
    if flags.keys() & {"venv", "wheel", "index"}:
        return
    if options.venv and Path(options.venv).exists():
        yield "venv", options.venv
        return
    if options.wheel and all(Path(file).is_file() for file in options.wheel):
        yield "wheel", options.wheel
    elif options.wheel or options.venv:
        console.warn(f"the run's own copy of torch {run.version} is not here; looking on the index")
    if (address := run.wheel.index or options.index) and _index_name(run, catalog) is None:
        address = options.index if options.index in trust.remembered() else address
        yield "index", _usable(address, "--index")


def _index_name(run: Run, catalog: Catalog) -> str | None:
    """What the user's settings call the run's index. Empty if it is one of the channel's own."""
    address = (run.wheel.index if run.wheel else "") or run.options.index
    family, channel = catalog.family(run.cell.family), catalog.channel(run.cell.channel)
    for name in ("", *catalog.indexes):
        with suppress(BadInput):  # The family has no folder there.
            if address in (name, *map(str, indexes.urls_for(catalog, channel, family, name))):
                return name
    return None


def _source_locations(run: Run, flags: Flags, catalog: Catalog) -> Iterator[tuple[str, Any]]:
    if not run.source or flags.keys() & {"pytorch_dir", "source_url"}:
        return
    if not run.source.fetched and run.source.tree.exists and "ref" not in flags:
        yield "pytorch_dir", run.source.path
    elif not run.source.fetched:
        console.warn(f"the run's checkout, {run.source.path}, is not here; fetching the tests")
    elif run.source.repository not in map(redact, catalog.channel(run.cell.channel).repositories):
        yield "source_url", _usable(run.source.repository, "--source-url")


def _usable(address: str, flag: str) -> str:
    if REDACTED in address:
        raise BadInput(f"{address} needs credentials, which no run keeps. Give it with {flag}.")
    return address


def _variables(run: Run, overriding: Sequence[str], own: bool) -> Iterator[str]:
    """The variables to replay: all, for a run made here, and otherwise only plain switches."""
    asked, overridden = (
        {pair.partition("=")[0] for pair in env} for env in (run.options.env, overriding)
    )
    for name, value in run.variables.items():
        steers = STEERING.fullmatch(name)
        if name in overridden or _SET_BY_EACH_RUN.fullmatch(name):
            continue
        if name not in asked and (
            name in PER_MACHINE or not (steers or name.endswith("_TESTS_FILE"))
        ):
            continue
        if REDACTED in value and own and name in os.environ:
            yield f"{name}={os.environ[name]}"
        elif REDACTED in value:
            console.warn(f"not replayed, since no run keeps a secret: {name}. Use --env.")
        elif own or (steers and _HARMLESS_VALUE.fullmatch(value) and not _NAMES_CODE.search(name)):
            yield f"{name}={value}"
        else:
            console.warn(
                f"not replayed, since it could name code or a file: {name}={value}. Use --env."
            )


def _pytest_arguments(run: Run, own: bool) -> tuple[str, ...]:
    arguments = run.options.pytest_arg
    if not arguments or (own and not any(REDACTED in word for word in arguments)):
        return arguments
    why = "no run keeps a secret" if own else "they could load code"
    console.warn(f"not replayed, since {why}: --pytest-arg {some(arguments)}")
    return ()


def _pins(run: Run, given: Sequence[str]) -> Iterator[str]:
    """The run's package versions. They only constrain, and cause no package to be installed."""
    overridden = {re.split(r"[^\w.-]", pin)[0].lower() for pin in given}
    for name, version in run.packages.items():
        is_name = re.fullmatch(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name)
        if (
            is_name
            and versions.is_version(version)
            and not (is_reserved(name) or name in overridden)
        ):
            yield f"{name}=={version.strip()}"
