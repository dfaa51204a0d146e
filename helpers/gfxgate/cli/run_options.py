"""The options of a run, from flags, then variables, then gfxgate.toml."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from gfxgate import console
from gfxgate.catalog import SETTINGS, Catalog
from gfxgate.cli.run_flags import given_in, new_parser
from gfxgate.errors import BadInput
from gfxgate.options import CHANGEABLE, Options
from gfxgate.records import Run
from gfxgate.request import previous_run
from gfxgate.text import nearest

# TheRock's variables, and the flag that each stands for.
VARIABLES = {
    "AMDGPU_FAMILY": "family",
    "PYTORCH_VERSION": "pytorch-version",
    "TEST_CONFIG": "suite",
    "SHARD_NUMBER": "shard",
    "NUM_TEST_SHARDS": "num-shards",
    "TESTS_TO_INCLUDE": "include",
}
_OF_ONE_COMMAND = ("out", "resume", "dry_run", "install_only", "no_install")


def resolve(flags: Mapping[str, Any], catalog: Catalog) -> Options:
    given = _from_variables(flags) | dict(flags)
    if 0 in (given.get("shard"), given.get("num_shards")):
        given |= {"shard": 1, "num_shards": 1}
    elif given.get("num_shards", 1) > 1 and "shard" not in given and not given.get("resume"):
        raise BadInput("--num-shards needs --shard. Say which part this machine is to run.")
    options = Options(**(defaults(catalog) | given))
    previous = previous_run(options)
    return _resumed(previous, given, options) if previous else options


def defaults(catalog: Catalog) -> dict[str, Any]:
    """The [defaults] table, checked by the parser that checks flags."""
    parser = new_parser()
    names = [flag[2:] for flag in parser._option_string_actions if flag.startswith("--")] + ["k"]
    words = []
    for key, value in catalog.defaults.items():
        name = key.replace("_", "-")
        where = f"{SETTINGS}: [defaults]"
        if name not in names or name in ("help", "resume"):
            raise BadInput(f"{where}: unknown option {key!r}.{nearest(name, names)}")
        if isinstance(value, float) and name in (
            "torch",
            "python",
            "pytorch-version",
            "torch-version",
        ):
            raise BadInput(f"{where}: put {key} in quotes; to TOML, a bare 2.10 is 2.1.")
        if isinstance(value, bool):
            words += [f"--{name}"] if value else [f"--no-{name}"] if f"no-{name}" in names else []
        else:
            flag = "-k" if name == "k" else f"--{name}="
            words += [f"{flag}{item}" for item in (value if isinstance(value, list) else [value])]
    try:
        return given_in(parser.parse_args(words))
    except BadInput as error:
        raise BadInput(f"{SETTINGS}: [defaults]: {error}") from None


def _from_variables(flags: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for variable, flag in VARIABLES.items():
        value = os.environ.get(variable, "").strip()
        if (
            value
            and flag.replace("-", "_") not in flags
            and not (flag == "include" and "ids" in flags)
        ):
            words = [
                f"--{flag}={item}" for item in (value.split() if flag == "include" else [value])
            ]
            try:
                found |= given_in(new_parser().parse_args(words))
            except BadInput as error:
                raise BadInput(f"the variable {variable}: {error}") from None
            console.step("variable", f"{variable}={value} acts as --{flag}")
    return found


def _resumed(previous: Run, given: Mapping[str, Any], options: Options) -> Options:
    """The options that the run began with. Only those that leave its meaning alone may change."""
    stored, now, cell = asdict(previous.options), asdict(options.redacted()), previous.cell
    implied = {
        "torch": cell.channel,
        "family": cell.family,
        "python": cell.python,
        "torch_version": previous.version,
    }
    for name in given.keys() - CHANGEABLE:
        if now[name] != stored[name] and now[name] != implied.get(name):
            flag = {"keyword": "-k", "ids": "the ids"}.get(name, f"--{name.replace('_', '-')}")
            raise BadInput(
                f"{flag} was {stored[name]!r} when this run began, and is {now[name]!r} now. "
                "Leave it out to resume, or start a new run with another --out."
            )
    # What was stored has had its credentials taken out, so what is given again has the say.
    fresh = [name for name in given if name in CHANGEABLE or name in ("index", "source_url", "env")]
    return replace(
        previous.options, **{name: getattr(options, name) for name in (*fresh, *_OF_ONE_COMMAND)}
    )
