"""The pip command that installs exactly the wheels that some runs tested."""

from collections.abc import Mapping, Sequence

from gfxgate.catalog import Catalog
from gfxgate.records import Run
from gfxgate.text import shell_command

_COMPANIONS = ("torchvision", "torchaudio")


def install_command(records: Sequence[Run], index: str, catalog: Catalog) -> str:
    """torch, and the companions that were tested with it, from their own index alone."""
    run = records[0]
    packages = {name: version for one in records for name, version in one.packages.items()}
    targets = _device_targets(run, packages, index, catalog)
    extras = f"[{','.join(f'device-{target}' for target in targets)}]" if targets else ""
    pins = {f"torch{extras}": run.version} | {
        name + (extras if name == "torchvision" else ""): packages[name]
        for name in _COMPANIONS
        if name in packages and not run.options.venv
    }
    wanted = run.options.wheel or [f"{name}=={version}" for name, version in pins.items()]
    source = ["--index-url", index] if index else []
    return shell_command(["pip", "install", *source, *wanted], run.cell.os)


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
