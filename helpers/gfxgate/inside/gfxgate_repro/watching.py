"""Checks a program's aten calls as it runs, and captures the first that fails."""

from __future__ import annotations

import os
import platform
import random
import re
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gfxgate_aten import Call, Checker, Mismatch, references
from gfxgate_aten.calls import Named, is_plain, leaves, tensors
from gfxgate_aten.mismatches import describe
from gfxgate_repro.capturing import NotCapturable, capture
from gfxgate_repro.work import RAISES, WRONG, Work, leave

_SCREENED = (torch.float16, torch.bfloat16, torch.float32)
_OF_A_LIBRARY = re.compile(
    r"(?i)(hip|cuda|hsa)[ _]?(error|status)|miopen|cudnn|(hip|roc|cu)(blas|fft|solver|sparse)"
)
_OF_THE_CALLER = re.compile(
    r"(?i)not implemented for|single memory location|inference tensor|deterministic"
    r"|only support|not support|can't allocate memory"
)
_NOT_THE_PROGRAM = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<")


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
    # The program may have to run again, as far as a call that killed it.
    random.seed(0)
    torch.manual_seed(0)
    watcher.__enter__()


class Sampler:
    """Chooses the 1st, 4th, 16th, 64th... of the calls that would take the same kernel."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._not_finite: set[int] = set()

    def takes(self, call: Call, result: Any) -> bool:
        key = hash((call.op, *map(_kernel_choosing, leaves(call.inputs))))
        self._counts[key] += 1
        count = self._counts[key]
        if count.bit_count() == 1 and count.bit_length() % 2:
            return True
        # A NaN that appears late in training is what users notice, and is cheap to look for.
        if key in self._not_finite or all(map(_is_finite, tensors([result, call.written]))):
            return False
        self._not_finite.add(key)
        return True


def _kernel_choosing(value: Any) -> object:
    """What may choose a kernel. A float, such as a learning rate, does not."""
    if isinstance(value, Tensor):
        return (value.dtype, value.shape, value.stride()) if is_plain(value) else value.dtype
    return value if isinstance(value, int | str | torch.dtype) else None


def _is_finite(tensor: Tensor) -> bool:
    if not (tensor.dtype in _SCREENED and is_plain(tensor) and tensor.numel()):
        return True
    return all(abs(float(end)) < float("inf") for end in tensor.detach().aminmax())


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
            self._report(call, self._work.order["kind"], self._work.order["message"])
            leave()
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

    def _raised(self, call: Call, name: str, error: Exception) -> None:
        """The program goes on, since it may expect the error. gfxgate sees whether it did."""
        message = str(error).strip().partition("\n")[0]
        try:
            if _is_the_callers_mistake(call, error):
                self._work.report("refused", call=describe(call), message=message, at=_location())
            else:
                self._report(call, RAISES, message)
        except RuntimeError:  # After some errors a GPU refuses all work, and the inputs are lost.
            if not (self._work.path / "lost.json").exists():
                self._work.report("lost", name=name, message=message)

    def _report(self, call: Call, kind: str, message: str, backend: str = "") -> None:
        obstacle, steering = "", re.compile(self._work.order["steering"])
        try:
            with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableAutocast():
                capture(self._work, call, kind, message)
        except NotCapturable as reason:
            obstacle = str(reason)
        self._work.report(
            "fault",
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


def _is_the_callers_mistake(call: Call, error: Exception) -> bool:
    """Whether a sound wheel would raise too. Memory that runs out is no fault of a kernel."""
    own_kinds = (NotImplementedError, torch.OutOfMemoryError)
    if not isinstance(error, RuntimeError) or isinstance(error, own_kinds):
        return True
    text, given = str(error).partition("\n")[0], tensors(call.inputs)
    if not _OF_A_LIBRARY.search(text):
        # The reference cannot show these mistakes, since it has one type and one device.
        types = {getattr(one, "dtype", one) for one in leaves(call.inputs) if _has_type(one)}
        mixed_types = len(types) > 1 and re.search("(?i)type", text)
        mixed_devices = len({one.device for one in given}) > 1 and re.search("device|type", text)
        if mixed_types or mixed_devices or _OF_THE_CALLER.search(text):
            return True
    if not all(map(is_plain, given)):
        return not _OF_A_LIBRARY.search(text)
    args, kwargs = call.arguments(references.inputs_of(call))
    try:
        with suppress(NotImplementedError), torch.random.fork_rng([]):
            call.op(*args, **kwargs)
    except (RuntimeError, IndexError, ValueError) as refusal:
        # On the CPU a broken library serves the reference too.
        return not _OF_A_LIBRARY.search(str(refusal).partition("\n")[0])
    return False


def _has_type(value: Any) -> bool:
    return isinstance(value, Tensor | torch.dtype)


def _location() -> str:
    """The innermost line outside torch. A GPU's backward pass runs in a thread that has none."""
    for frame in reversed(traceback.extract_stack()):
        if not frame.filename.startswith(_NOT_THE_PROGRAM):
            return f"{Path(frame.filename).name}:{frame.lineno}"
    return ""


def _device_name(call: Call) -> str:
    if not call.on_gpu:
        return "the CPU"
    gpu = torch.cuda.get_device_properties(torch.cuda.current_device())
    return f"{gpu.name} ({gpu.gcnArchName})" if torch.version.hip else str(gpu.name)
