"""The options of a run, from flags, then TheRock's variables, then gfxgate.toml."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from gfxgate import console, values
from gfxgate.catalog import SETTINGS, Catalog
from gfxgate.cli.run_flags import given_in, new_parser
from gfxgate.errors import BadInput
from gfxgate.options import CHANGEABLE, DECLARED, SECRET, Options, Role, flags_of, with_role
from gfxgate.planning import names
from gfxgate.records import Run
from gfxgate.request import previous_run
from gfxgate.text import nearest


def with_variables(flags: Mapping[str, Any]) -> dict[str, Any]:
    return _from_variables(flags) | dict(flags)


def resolve(flags: Mapping[str, Any], catalog: Catalog) -> Options:
    given = with_shards_checked(with_variables(flags))
    given |= {name: tuple(names.joined(given[name])) for name in given.keys() & {"ids", "include"}}
    options = Options(**(defaults(catalog) | given))
    previous = previous_run(options)
    return _resumed(previous, given, options) if previous else options


def with_shards_checked(given: dict[str, Any]) -> dict[str, Any]:
    """As in TheRock, a 0 in either option means no sharding."""
    if 0 in (given.get("shard"), given.get("num_shards")):
        return given | {"shard": 1, "num_shards": 1}
    if given.get("num_shards", 1) > 1 and "shard" not in given and not given.get("resume"):
        raise BadInput("--num-shards needs --shard. Say which part this machine is to run.")
    return given


def defaults(catalog: Catalog) -> dict[str, Any]:
    """The [defaults] table, checked by the parser that checks flags."""
    if not catalog.defaults:
        return {}
    parser = new_parser()
    flags = {
        flag.lstrip("-"): flag for flag in parser.flags if flag not in ("-h", "--help", "--resume")
    }
    try:
        words = [
            word for key, value in catalog.defaults.items() for word in _words(key, value, flags)
        ]
        return given_in(parser.parse_args(words))
    except BadInput as error:
        raise BadInput(f"{SETTINGS}: [defaults]: {error}") from None


def _words(key: str, value: object, flags: Mapping[str, str]) -> Iterator[str]:
    """One key of [defaults] as command-line words. `flags` has each flag by its key."""
    name = key.replace("_", "-")
    if name not in flags:
        raise BadInput(f"unknown option {key!r}.{nearest(name, flags)}")
    option = DECLARED.get(name.replace("-", "_"))
    if isinstance(value, float) and option and option.parse is not values.seconds:
        raise BadInput(f"put {key} in quotes, or make it whole; to TOML, a bare 2.10 is 2.1.")
    if name == "suite" and isinstance(value, list):
        yield f"{flags[name]}={','.join(map(str, value))}"
    elif value is True:
        yield flags[name]
    elif value is False:
        yield from [flags[f"no-{name}"]] if f"no-{name}" in flags else []
    else:
        yield from (
            f"{flags[name]}={one}" for one in (value if isinstance(value, list) else [value])
        )


def _from_variables(flags: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, option in DECLARED.items():
        value = os.environ.get(option.variable, "").strip() if option.variable else ""
        if not value or name in flags or (name == "include" and "ids" in flags):
            continue
        flag = flags_of(name)[0]
        words = [f"{flag}={item}" for item in (value.split() if option.several else [value])]
        try:
            found |= given_in(new_parser().parse_args(words))
        except BadInput as error:
            raise BadInput(f"the variable {option.variable}: {error}") from None
        console.step("variable", f"{option.variable}={value} acts as {flag}")
    return found


def _resumed(previous: Run, given: Mapping[str, Any], options: Options) -> Options:
    """The options that the run began with. Only those that leave its meaning alone may change."""
    stored, now, cell = (
        asdict(previous.options.redacted()),
        asdict(options.redacted()),
        previous.cell,
    )
    implied = {
        "torch": cell.channel,
        "family": cell.family,
        "python": cell.python,
        "torch_version": previous.version,
    }
    for name in given.keys() - CHANGEABLE:
        if now[name] != stored[name] and now[name] != implied.get(name):
            flag = "the ids" if name == "ids" else flags_of(name)[0]
            raise BadInput(
                f"{flag} was {stored[name]!r} when this run began, and is {now[name]!r} now. "
                "Leave it out to resume, or start a new run with another --out."
            )
    # The stored options have no credentials, so those that are given again replace them.
    changing = (given.keys() & {*CHANGEABLE, *SECRET}).union(with_role(Role.OF_ONE_COMMAND))
    return replace(previous.options, **{name: getattr(options, name) for name in changing})
