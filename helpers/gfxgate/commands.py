"""The shell commands that gfxgate prints: to install a run's wheels, and to run its tests again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gfxgate.catalog import Catalog
from gfxgate.options import DECLARED, Role, default_of, flags_of
from gfxgate.records import Run
from gfxgate.text import REDACTED, quoted, shell_command

_COMPANIONS = ("torchvision", "torchaudio")
_CHOSEN_BY_BISECT = Role.BUILD | Role.RULES | Role.RETRIES


def rerun(run: Run, ids: Sequence[str], variant: str = "", **changes: Any) -> str:
    """Runs these tests as `run` ran them, on the same build. `changes` are further options."""
    options, source = run.options, run.source
    build: dict[str, Any] = {"family": run.cell.family}
    if not options.venv:
        build |= {"torch": run.cell.channel, "python": run.cell.python}
        build |= {} if options.wheel else {"torch_version": run.version}
    if source and source.fetched and not source.exact:
        build["ref"] = source.commit
    given = options.to_reproduce() | build | {"variant": variant} | changes
    return shell_command(["gfxgate", "run", *_flags(given), *ids], run.cell.os)


def bisect(good: str, bad: Run, test: str, variant: str = "") -> str:
    """Searches the builds from `good` to that of the run `bad`, set up as that run was."""
    cell = bad.cell
    given = {
        name: value
        for name, value in bad.options.to_reproduce().items()
        if DECLARED[name].role not in _CHOSEN_BY_BISECT
    }
    given |= {"torch": cell.channel, "family": cell.family, "python": cell.python}
    given |= {"suite": cell.suite, "variant": variant}
    ends = ["--good", good, "--bad", bad.version]
    return shell_command(["gfxgate", "bisect", *ends, *_flags(given), test], cell.os)


def _flags(options: Mapping[str, Any]) -> Iterator[str]:
    """The words that give these options, in the order of their declarations."""
    for name in DECLARED:
        value, flag = options.get(name, ""), flags_of(name)[0]
        if value in ("", default_of(name)):
            continue
        if isinstance(value, bool):
            yield flag if value else f"--no-{flag.removeprefix('--')}"
            continue
        for one in value if isinstance(value, tuple) else [value]:
            word = one if isinstance(one, str) else str(one).removesuffix(".0")
            if name == "env":  # A name alone passes on the secret that the user's shell has.
                word = word.removesuffix(f"={REDACTED}")
            yield from [f"{flag}={word}"] if word.startswith("-") else [flag, word]


def in_folder(folder: str, variables: Mapping[str, str], words: Sequence[str], os: str) -> str:
    """One line, for a POSIX shell or for PowerShell, that runs `words` there with `variables`."""
    command, enter = shell_command(words, os), shell_command(["cd", folder], os)
    if os == "windows":
        settings = (f"${{env:{name}}} = {quoted(value, os)}" for name, value in variables.items())
        return "; ".join([enter, *settings, f"& {command}"])
    settings = (f"{name}={quoted(value, os)}" for name, value in variables.items())
    return f"{enter} && {' '.join([*settings, command])}"


def pip_install(
    requirements: Iterable[str], index: str, os: str, installer: Sequence[str] = ("pip", "install")
) -> str:
    """Installs from `index` alone, or from the user's usual index if it is empty."""
    source = ["--index-url", index] if index else []
    return shell_command([*installer, *source, *requirements], os)


def with_devices(package: str, targets: Sequence[str]) -> str:
    """A package with the extras that bring its device code, as in torch[device-gfx1100]."""
    extras = ",".join(f"device-{target}" for target in targets)
    return f"{package}[{extras}]" if extras else package


def install_command(records: Sequence[Run], index: str, catalog: Catalog) -> str:
    """Installs exactly the torch that these runs tested, and the companions tested with it."""
    run = records[0]
    packages = {name: version for one in records for name, version in one.packages.items()}
    targets = _device_targets(run, packages, index, catalog)
    pins = {with_devices("torch", targets): run.version} | {
        with_devices(name, targets if name == "torchvision" else []): packages[name]
        for name in _COMPANIONS
        if name in packages and not run.options.venv
    }
    wanted = run.options.wheel or [f"{name}=={version}" for name, version in pins.items()]
    return pip_install(wanted, index, run.cell.os)


def _device_targets(
    run: Run, packages: Mapping[str, str], index: str, catalog: Catalog
) -> list[str]:
    """The targets whose device wheels were installed. A per-family wheel has none."""
    family = catalog.find_family(run.options.family or run.cell.family)
    targets = family.targets if family else ()
    if installed := [t for t in targets if any(name.endswith(f"-device-{t}") for name in packages)]:
        return installed
    multi_arch = {one.url.rstrip("/") for one in catalog.indexes.values() if one.device_extras}
    return list(targets) if index.rstrip("/") in multi_arch else []
