"""Finding the GPUs to test, and proving that each computes. Torch only ever runs in a child."""

import re
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import console, processes
from gfxgate.catalog import Family
from gfxgate.errors import BrokenWheel, GfxgateError, MachineFault, os_fault
from gfxgate.processes import deaths
from gfxgate.provision import host
from gfxgate.provision.visibility import NONE_VISIBLE, Visibility
from gfxgate.records import Gpu, Record
from gfxgate.text import first_line, last_lines

INSIDE = Path(__file__).parents[1] / "inside"
SMOKE = Path(__file__).parents[1] / "smoke"
_WHEELS_FAULT = re.compile(
    "invalid device function|kernel image is invalid|NoBinaryForGpu|no kernel image|wrong result"
)


class _Listed(Record, frozen=True):
    name: str
    target: str
    memory: int
    integrated: bool


class Torch(Record, frozen=True):
    """What the probe found out. It reports before each stage, so a death has a place."""

    stage: str = "start"
    error: str = ""
    python: str = ""
    version: str = ""
    commit: str = ""
    kind: str = ""
    rocm: str = ""
    backends: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    gpus: tuple[_Listed, ...] = ()


@dataclass(frozen=True)
class Prober:
    python: Path
    environ: Mapping[str, str]
    """With no visibility variable in it."""
    visibility: Visibility
    timeout: float

    def describe(self, *, on_cpu: bool) -> Torch:
        """Import torch, and list its GPUs without running anything on them."""
        if on_cpu:
            return self._probe(["describe", "cpu"], NONE_VISIBLE, "the CPU")
        return self._probe(["describe", "list"], self.visibility.as_inherited(), "the GPU driver")

    def trouble(self, gpu: Gpu, *, basics: bool = False) -> GfxgateError | None:
        """Run a real kernel on one GPU with the others hidden, and perhaps the basic checks."""
        stages = ["cuda", *([str(SMOKE / "test_smoke_basics.py")] if basics else [])]
        try:
            self._probe(stages, self.visibility.showing([gpu.mask]), str(gpu))
        except GfxgateError as error:
            return error
        except OSError as error:
            return os_fault(error)
        return None

    def _probe(self, stages: list[str], visible: Mapping[str, str], subject: str) -> Torch:
        command = [str(self.python), "-B", str(INSIDE / "gfxgate_probe.py"), *stages]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            done = processes.run(command, {**self.environ, **visible}, Path(folder), self.timeout)
        reports = re.findall(r'(?m)^\{"stage".*\}', done.stdout)
        found = msgspec.json.decode(reports[-1], type=Torch) if reports else Torch()
        if found.stage == "done":  # Whether it then exits is no concern of ours.
            return found
        if done.code is None:
            raise MachineFault(
                f"{subject} hangs: the probe was at `{found.stage}` after {self.timeout:g} s. "
                "Reset the GPU or reboot; on a machine that is merely slow, raise --device-timeout."
            )
        cause = found.error or f"the process {deaths.describe(done.code, done.stderr)}"
        said = f"{cause}\n{last_lines(done.stderr)}".strip()
        if found.stage == "start":
            raise MachineFault(f"{self.python} does not start: {said}\nRebuild the environment.")
        if found.stage == "import":
            raise BrokenWheel(f"torch does not import: {said}\nTry another build.")
        if found.stage != "list" and (found.stage != "cuda" or _WHEELS_FAULT.search(said)):
            raise BrokenWheel(
                f"the wheel fails its `{found.stage}` check on {subject}: {said}\n"
                "Make sure that it was built for this target, or try another build."
            )
        raise MachineFault(f"{subject} does not work: {said}\n{_driver_advice(said)}")


def _driver_advice(said: str = "") -> str:
    if "/dev/kfd" in said and "Invalid argument" in said:
        return host.explain_open_error(Path("/dev/kfd"), OSError(22, "Invalid argument"))
    return host.inspect().problem or "Check the driver with `gfxgate doctor`, or reboot."


def visible_gpus(torch: Torch, visibility: Visibility) -> list[Gpu]:
    return [
        Gpu(
            visibility.mask_of(index),
            gpu.name,
            host.bare_target(gpu.target),
            gpu.memory,
            gpu.integrated,
        )
        for index, gpu in enumerate(torch.gpus)
    ]


def choose(torch: Torch, family: Family, visibility: Visibility) -> list[Gpu]:
    """The family's GPUs of one target: discrete before integrated, then the most numerous."""
    if torch.kind != family.kind:
        raise BrokenWheel(
            f"torch {torch.version} is a {torch.kind} build, which has no code for {family.name}. "
            f"Give a {family.kind} build, or another --family."
        )
    gpus = visible_gpus(torch, visibility)
    if not gpus:
        masked = "".join(
            f" with {name}={value}" for name, value in visibility.as_inherited().items()
        )
        advice = _driver_advice() if family.kind == "rocm" else "Check the driver with nvidia-smi."
        raise MachineFault(f"torch sees no GPU{masked}. {advice}")
    fitting = [gpu for gpu in gpus if family.kind == "cuda" or gpu.target in family.targets]
    if not fitting:
        raise host.wrong_family(family, tuple(gpu.target for gpu in gpus))
    how_many = Counter(gpu.target for gpu in fitting)
    best = min(
        fitting,
        key=lambda gpu: (gpu.integrated or gpu.target in family.integrated, -how_many[gpu.target]),
    )
    return [gpu for gpu in fitting if gpu.target == best.target]


def healthy(prober: Prober, gpus: Sequence[Gpu], *, basics: bool) -> list[Gpu]:
    """Those of `gpus` that compute. If one does, the trouble of the others is not the wheel's."""
    found: dict[Gpu, GfxgateError | None] = {}

    def probe(gpu: Gpu) -> None:
        found[gpu] = prober.trouble(gpu, basics=basics)

    # Daemon threads and short waits, so that Ctrl-C never has to sit out a hung probe.
    threads = [threading.Thread(target=probe, args=[gpu], daemon=True) for gpu in gpus]
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(0.2)
    troubles = [found[gpu] for gpu in gpus]
    if troubles[0] and all(troubles):
        raise troubles[0]
    for gpu, trouble in zip(gpus, troubles, strict=True):
        if trouble:
            console.warn(f"leaving out {gpu}: {first_line(str(trouble))}")
    return [gpu for gpu, trouble in zip(gpus, troubles, strict=True) if not trouble]
