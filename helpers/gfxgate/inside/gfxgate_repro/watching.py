"""Checks a program's aten calls as it runs, and captures the first that fails."""

from __future__ import annotations

import os
import platform
import re
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch

from gfxgate_aten import Call, Checker, Mismatch
from gfxgate_aten.calls import Named, tensors
from gfxgate_aten.mismatches import describe
from gfxgate_repro import blame
from gfxgate_repro.capturing import NotCapturable, capture
from gfxgate_repro.sampling import Sampler
from gfxgate_repro.work import RAISES, WRONG, Work, leave

# With its separator, torch's folder does not match those of torchvision and torchaudio.
_LIBRARIES = (f"{Path(torch.__file__).parent}{os.sep}", f"{Path(__file__).parents[1]}{os.sep}")
_NOT_THE_PROGRAM = (*_LIBRARIES, threading.__file__, "<")


def watch_process(work: Work) -> None:
    """Check the calls of this thread from now on, and of the threads that the program starts."""
    watcher, start = Watcher(work), threading.Thread.start
    # Smoke's cases bring a Checker of their own, whose references would be checked in turn.
    Checker.wants = lambda self, call: False  # type: ignore[method-assign]

    def start_watched(thread: threading.Thread) -> None:
        run = thread.run

        def run_watched() -> None:
            with watcher:
                run()

        thread.run = run_watched  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_watched  # type: ignore[method-assign, assignment]
    watcher.__enter__()


class Watcher(Checker):
    def __init__(self, work: Work) -> None:
        super().__init__(work.order["device"])
        self._work = work
        self._sampler = None if work.order["every_call"] else Sampler()
        self._pid = os.getpid()
        self._calls: Counter[str] = Counter()
        self._total = self._checks = 0
        self._seconds = self._check_began = 0.0
        self._wanted = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Or the first call would import the compiler, which may be what is making that call."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if os.getpid() != self._pid:  # A data loader's worker.
            return op(*args, **(kwargs or {}))
        result = super().__torch_dispatch__(op, types, args, kwargs)
        if began := self._check_began:
            self._seconds += time.perf_counter() - began
            self._check_began, self._checks = 0, self.checked.total()
            self._mark()
        return result

    def execute(self, call: Call, args: Sequence[Any], kwargs: Named) -> Any:
        self._total += 1
        self._calls[call.name] += 1
        name = f"{call.name}#{self._calls[call.name]}"
        if name == self._work.order["stop_before"]:
            self._capture_and_leave(call, name)
        self._mark(name)
        try:
            result = super().execute(call, args, kwargs)
        except Exception as error:
            self._mark()
            self._raised(call, name, error)
            raise
        self._mark()
        self._wanted = not self._sampler or self._sampler.takes(call, result)
        return result

    def wants(self, call: Call) -> bool:
        if self._wanted:
            self._check_began = time.perf_counter()
        return self._wanted

    def found(self, mismatch: Mismatch) -> None:
        self._checks = self.checked.total()
        self._mark()
        text = f"{mismatch.output}: {mismatch.error.text}"
        self._report(mismatch.call, WRONG, text, mismatch.backend)
        leave()

    def _mark(self, in_flight: str = "-") -> None:
        self._work.mark(in_flight, self._total, self._checks, f"{self._seconds:.2f}")

    def _capture_and_leave(self, call: Call, name: str) -> NoReturn:
        """This is the call that ended the last run, so the device does not get it."""
        self._report(call, self._work.order["kind"], self._work.order["message"])
        self._mark(name)
        if refusal := blame.refusal_of_the_cpu(call):
            self._report_refusal(call, refusal)
        leave()

    def _raised(self, call: Call, name: str, error: Exception) -> None:
        """The program goes on, since it may expect the error. gfxgate sees whether it did."""
        message = blame.message_of(error)
        try:
            if blame.is_the_callers(call, error):
                self._report_refusal(call, message)
            else:
                self._report(call, RAISES, message)
        except RuntimeError:  # After some errors a GPU refuses all work, and the inputs are lost.
            if not (self._work.path / "lost.json").exists():
                self._work.report("lost", name=name, message=message)

    def _report_refusal(self, call: Call, message: str) -> None:
        self._work.report("refused", call=describe(call), message=message, at=_location())

    def _report(self, call: Call, kind: str, message: str, backend: str = "") -> None:
        obstacle, steering = "", re.compile(self._work.order["steering"])
        try:
            with (
                torch.no_grad(),
                torch._C.DisableTorchFunction(),
                torch._C._DisableAutocast(),
                torch.cuda.device(_gpu_of(call)),
            ):
                capture(self._work, call, kind, message)
        except NotCapturable as reason:
            obstacle = str(reason)
        self._work.report(
            "failed",
            kind=kind,
            operator=f"aten.{call.name}",
            call=describe(call),
            message=message,
            backend=backend,
            backward=call.backward,
            at=_location(),
            obstacle=obstacle,
            variables={name: os.environ[name] for name in filter(steering.fullmatch, os.environ)},
            torch=torch.__version__,
            device=_device_name(call),
            system=f"{platform.system()} {platform.release()}, Python {platform.python_version()}",
        )


def _location() -> str:
    """The innermost line outside torch.

    A GPU's backward pass runs in a thread that has none, while the main thread waits at its line.
    """
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    for frame in reversed([*traceback.extract_stack(main), *traceback.extract_stack()]):
        if not frame.filename.startswith(_NOT_THE_PROGRAM):
            return f"{Path(frame.filename).name}:{frame.lineno}"
    return ""


def _gpu_of(call: Call) -> int:
    """The number of the GPU that has the call's tensors, which need not be the current one."""
    if not call.on_gpu:
        return -1
    numbers = (one.get_device() for one in tensors(call.inputs) if one.is_cuda)
    return int(next(numbers, torch.cuda.current_device()))


def _device_name(call: Call) -> str:
    if not call.on_gpu:
        return "the CPU"
    gpu = torch.cuda.get_device_properties(_gpu_of(call))
    return f"{gpu.name} ({gpu.gcnArchName})" if torch.version.hip else str(gpu.name)
