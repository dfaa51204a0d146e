"""The device step: what the installed torch is, and which GPUs it will be tested on."""

import os
from dataclasses import dataclass

from msgspec.structs import replace

from gfxgate import console, versions
from gfxgate.catalog import Family
from gfxgate.errors import BadInput, BrokenWheel, MachineFault
from gfxgate.provision import device, host
from gfxgate.provision.device import Prober, Torch
from gfxgate.provision.environment import Given
from gfxgate.provision.source import COMMIT
from gfxgate.provision.visibility import Visibility
from gfxgate.records import Gpu, Wheel
from gfxgate.request import Request
from gfxgate.runner import variables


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


def describe(request: Request, environment: Given, family: Family | None) -> Machine:
    """Import torch and have it list its GPUs. Nothing runs on them yet."""
    options = request.options
    environ = variables.inherited(environment.python, keep_path=bool(options.venv))
    visibility = Visibility.inherited(family.kind if family else "rocm", os.environ)
    prober = Prober(
        environment.python,
        environ | variables.of_options(options),
        visibility,
        options.device_timeout,
    )
    torch = prober.describe(
        on_cpu=options.install_only or (family is not None and family.kind == "cpu")
    )
    if not family:
        family = _family_of(torch, request)
        if family.kind == "cuda":
            prober = Prober(
                prober.python,
                prober.environ,
                Visibility.inherited("cuda", os.environ),
                prober.timeout,
            )
    wheel = _wheel_of(torch, environment.wheel)
    if options.torch and options.torch not in (
        versions.channel_of(wheel.version),
        versions.series(wheel.version),
    ):
        raise BadInput(
            f"{environment.path} holds torch {wheel.version}, not {options.torch}. Drop --torch."
        )
    return Machine(prober, torch, wheel, family)


def with_working_gpus(machine: Machine, request: Request, environment: Given) -> Machine:
    if machine.family.kind == "cpu":
        console.step("device", "the CPU, with all GPUs hidden")
        return machine
    if host.OVERRIDE in os.environ:
        console.warn(f"{host.OVERRIDE} is set, so the GPU may pose as another target than it is")
    gpus = device.choose(machine.torch, machine.family, machine.prober.visibility)
    environment.check_device_wheel(gpus[0])
    # The smoke suite has the basic checks among its tests.
    gpus = device.healthy(machine.prober, gpus, basics=request.suite.kind != "bundled")
    gpus = gpus[:1] if request.options.device_query == "unique" else gpus
    console.step("device", ", ".join(map(str, gpus)))
    return Machine(machine.prober, machine.torch, machine.wheel, machine.family, tuple(gpus))


def _family_of(torch: Torch, request: Request) -> Family:
    targets = tuple(host.bare_target(gpu.target) for gpu in torch.gpus)
    if torch.kind == "cuda" and targets:
        return request.catalog.family("cuda")
    if family := host.detect_family(request.catalog, targets):
        return family
    if targets:
        raise MachineFault(f"no family has {', '.join(targets)}. Add one in gfxgate.toml.")
    advice = host.inspect().problem if torch.kind == "rocm" else ""
    raise MachineFault(f"torch sees no GPU. {advice or 'To test on the CPU, give --family cpu.'}")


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
