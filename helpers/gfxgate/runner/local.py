"""The supervisor's System on this machine. Its threads only read pipes and probe GPUs."""

import queue
import shutil
import threading
import time
from collections.abc import Callable, Sequence

from gfxgate.errors import BrokenWheel, GfxgateError
from gfxgate.machine import limits
from gfxgate.processes.clock import RunningClock
from gfxgate.records import Gpu, Key, Task
from gfxgate.runner import command
from gfxgate.runner.process import WorkerConfig, WorkerProcess
from gfxgate.runner.system import Delivery, GpuFault, GpusChecked, Process
from gfxgate.text import first_line

_SPARE_MEMORY = 4 << 30
_NEARLY_FULL = 16 << 20

Probe = Callable[[Gpu, bool], GfxgateError | None]
"""Says what is wrong with a GPU, if anything. With True, it also checks the GPU's arithmetic."""


class LocalSystem:
    def __init__(self, config: WorkerConfig, probe: Probe) -> None:
        self.cores = limits.usable()
        self.spares: Sequence[Process] = ()
        self._config = config
        self._probe = probe
        self._clock = RunningClock()
        self._inbox: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        earlier = [log.stem.rpartition("-")[2] for log in config.folder.logs.glob("*.log")]
        self._started = max(map(int, filter(str.isdigit, earlier)), default=0)

    def now(self) -> float:
        return self._clock.now()

    def start(self, gpus: tuple[Gpu, ...], task: Task | None) -> Process:
        self._started += 1
        name = f"{self._config.options.shard}-{self._started:04}"
        return WorkerProcess(self._config, name, gpus, task, self._inbox.put)

    def start_spare(self, gpus: tuple[Gpu, ...]) -> None:
        """Have torch imported before there is a supervisor. It opens no GPU."""
        self.spares = (*self.spares, self.start(gpus, None))

    def may_preload(self, task: Task) -> bool:
        return command.may_preload(self._config.tree, task)

    def check_gpus(self, name: str, gpus: tuple[Gpu, ...], *, thorough: bool) -> None:
        def check() -> None:
            faults = {gpu: fault for gpu in gpus if (fault := self._lasting_fault(gpu, thorough))}
            self._inbox.put((name, [GpusChecked(faults)]))

        threading.Thread(target=check, daemon=True).start()

    def _lasting_fault(self, gpu: Gpu, thorough: bool) -> GpuFault | None:
        """A driver may be in the middle of resetting the GPU, so a bad probe is tried once more."""
        if not self._probe(gpu, thorough):
            return None
        time.sleep(self._config.options.device_timeout / 10)
        if not (error := self._probe(gpu, thorough)):
            return None
        # The wheel passed this probe before the run, so what looks like its fault is the GPU's.
        message = first_line(self._config.mask.text(str(error)), 300)
        return GpuFault(message, wrong_results=isinstance(error, BrokenWheel))

    def receive(self, timeout: float) -> list[Delivery]:
        try:
            first = self._inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        return [first, *(self._inbox.get() for _ in range(self._inbox.qsize()))]

    def has_unread(self) -> bool:
        return not self._inbox.empty()

    def has_spare_memory(self) -> bool:
        return limits.free_memory() > _SPARE_MEMORY

    def full_disk(self) -> str:
        scratch = self._config.scratch
        return str(scratch.parent) if shutil.disk_usage(scratch).free < _NEARLY_FULL else ""

    def take_in_flight(self) -> list[Key]:
        return self._config.folder.take_in_flight()
