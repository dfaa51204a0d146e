"""The device step: what the installed torch is, and which GPUs it will be tested on."""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from gfxgate import console, versions
from gfxgate.catalog import Family, Suite
from gfxgate.checkout.fetch import COMMIT
from gfxgate.errors import BadInput, BrokenWheel, GfxgateError, MachineFault
from gfxgate.install.environment import Environment
from gfxgate.machine import checks, driver, libraries
from gfxgate.machine.gpus import choose, working
from gfxgate.machine.probe import Prober, Torch
from gfxgate.machine.visibility import Visibility
from gfxgate.options import Options
from gfxgate.records import Gpu, Run, Wheel
from gfxgate.request import Request
from gfxgate.runner import variables
from gfxgate.text import count


@dataclass(frozen=True)
class Machine:
    prober: Prober
    torch: Torch
    wheel: Wheel
    family: Family
    gpus: tuple[Gpu, ...] = ()

    @property
    def backends(self) -> tuple[str, ...]:
        """The distributed backends that PyTorch's CI would use here."""
        built = self.torch.backends
        if os.name == "nt":
            return tuple(name for name in built if name == "gloo")
        return tuple(name for name in built if name != "nccl" or self.family.kind != "cpu")


def prober_for(request: Request, environment: Environment, family: Family | None) -> Prober:
    options = request.options
    environ = variables.inherited(environment.python, keep_path=bool(options.venv))
    if family is None or family.kind == "rocm":
        environ = libraries.without_other_rocm(environ, environment.path)
    return Prober(
        environment.python,
        environ | variables.of_options(options),
        Visibility.inherited(family.kind if family else "rocm", os.environ),
        options.device_timeout,
    )


def describe(request: Request, environment: Environment, family: Family | None) -> Machine:
    """Import torch and have it list its GPUs. Nothing runs on them yet."""
    options = request.options
    prober = prober_for(request, environment, family)
    if not environment.has_wheel:
        assert environment.wheel
        assert family
        torch = _expected_torch(environment.wheel, family, options.python)
        return Machine(prober, torch, _wheel_of(torch, environment.wheel), family)
    if options.host_check and not options.dry_run:
        checks.path_length(environment.path)
    torch = prober.describe(
        on_cpu=options.install_only or (family is not None and family.kind == "cpu")
    )
    if not family:
        family = _family_of(torch, request)
        if family.kind == "cuda":
            visibility = Visibility.inherited("cuda", os.environ)
            prober = dataclasses.replace(prober, visibility=visibility)
    wheel = _wheel_of(torch, environment.wheel)
    if options.torch and options.torch not in (
        versions.channel_of(wheel.version),
        versions.series(wheel.version),
    ):
        raise BadInput(
            f"{environment.path} holds torch {wheel.version}, not {options.torch}. Drop --torch."
        )
    if not options.torch and _is_source_build(wheel.version):
        console.step(
            "channel",
            f"torch {wheel.version} is filed under {versions.NIGHTLY}. If it was built from a "
            f"release branch, give --torch {versions.series(wheel.version)}.",
        )
    return Machine(prober, torch, wheel, family)


def _is_source_build(version: str) -> bool:
    """PyTorch's release branches also call themselves X.Y.0a0, so the version cannot tell."""
    return versions.channel_of(version) == versions.NIGHTLY and versions.is_dev_build(version)


def with_gpus(machine: Machine, request: Request, environment: Environment) -> Machine:
    """The GPUs to test on. --dry-run and --install-only run nothing on them, and need none."""
    if request.options.dry_run or request.options.install_only:
        return dataclasses.replace(machine, gpus=_expected_gpus(machine))
    return with_working_gpus(machine, request, environment)


def recorded(run: Run, machine: Machine) -> Run:
    return replace(run, gpus=machine.gpus)


def _expected_torch(wheel: Wheel, family: Family, python: str) -> Torch:
    """What the probe would say of a wheel that --dry-run has not installed."""
    backends = ("test", "nccl", "gloo")
    return Torch(python=python, version=wheel.version, kind=family.kind, backends=backends)


def _expected_gpus(machine: Machine) -> tuple[Gpu, ...]:
    """The GPU that a run would choose, as far as torch, the driver or the family tells."""
    family = machine.family
    if family.kind != "rocm":
        return ()
    with suppress(GfxgateError):
        return tuple(choose(machine.torch, family, machine.prober.visibility))
    targets = [target for target in driver.listing().targets if target in family.targets]
    targets = sorted(targets, key=lambda target: target in family.integrated)
    if not targets and len(family.targets) == 1:
        targets = list(family.targets)
    return tuple(Gpu("0", "", target) for target in targets[:1])


def with_working_gpus(machine: Machine, request: Request, environment: Environment) -> Machine:
    if machine.family.kind == "cpu":
        console.step("device", "the CPU, with all GPUs hidden")
        return machine
    if driver.OVERRIDE in os.environ:
        console.warn(f"{driver.OVERRIDE} is set, so the GPU may pose as another target than it is")
    gpus = choose(machine.torch, machine.family, machine.prober.visibility)
    environment.check_device_wheel(gpus[0])
    options = request.options
    # The smoke suite has the basic checks among its tests.
    basics = not request.suite.is_smoke
    gpus = working(machine.prober, gpus, basics=basics, memory=options.host_check)
    require_enough(gpus, request.suite, options)
    machine = dataclasses.replace(machine, gpus=queried(gpus, options))
    console.step("device", ", ".join(map(str, machine.gpus)))
    return machine


def queried(gpus: Sequence[Gpu], options: Options) -> tuple[Gpu, ...]:
    """The GPUs that --device-query leaves. They are of one target, so `unique` leaves one."""
    return tuple(gpus[:1] if options.device_query == "unique" else gpus)


def require_enough(gpus: list[Gpu], suite: Suite, options: Options) -> None:
    """With too few GPUs the suite's tests would skip themselves, and the run would pass."""
    needs = f"the suite {suite.name} needs {count(suite.gpus, 'GPU')}"
    if len(gpus) < suite.gpus:
        raise MachineFault(
            f"{needs}, and this job has {count(len(gpus), 'working GPU')}: "
            f"{', '.join(map(str, gpus))}. Run it where there are more, and check the "
            "visibility variables with `gfxgate doctor`."
        )
    if suite.gpus > 1 and (options.device_query == "unique" or options.gpu_policy == "single"):
        raise MachineFault(
            f"{needs}, and --device-query unique or --gpu-policy single leaves its tests one. "
            "Drop that option."
        )


def _family_of(torch: Torch, request: Request) -> Family:
    targets = torch.targets
    if torch.kind == "cuda" and targets:
        return request.catalog.family("cuda")
    if family := driver.family_of(request.catalog, targets):
        return family
    if targets:
        raise MachineFault(f"no family has {', '.join(targets)}. Add one in gfxgate.toml.")
    advice = "To test on the CPU, give --family cpu."
    if torch.kind != "rocm":
        build = f"{torch.version} is a {torch.kind.upper()} build"
        raise MachineFault(f"torch sees no GPU: {build}, and AMD GPUs need a ROCm one. {advice}")
    raise MachineFault(f"torch sees no GPU. {driver.problem() or advice}")


def _wheel_of(torch: Torch, installed: Wheel | None) -> Wheel:
    version = installed.version if installed else torch.version
    if not versions.is_version(version):
        raise BrokenWheel(
            f"torch calls itself {version!r}, which is no version. Try another build."
        )
    return replace(
        installed or Wheel(version),
        rocm=versions.rocm_of(version) or torch.rocm,
        commit=torch.commit if COMMIT.fullmatch(torch.commit) else "",
    )
