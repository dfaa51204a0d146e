"""Measures what a wheel can do on a device, and how fast, in processes that may crash or hang."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from gfxgate import console, signs
from gfxgate.machine.probe import Prober
from gfxgate.processes import Finished, deaths
from gfxgate.records import Gpu, Record, Timing
from gfxgate.results.measured import FUSED_ATTENTION, OPT_IN, OPT_IN_VARIABLE
from gfxgate.text import first_line, last_lines


class _Step(Record, frozen=True):
    """A line that inside/gfxgate_measure.py prints."""

    step: str
    timed: bool
    rest: tuple[str, ...]
    ended: bool
    error: str = ""
    tried: bool = True
    """False if the machine is the cause of the error."""
    timing: Timing | None = None


@dataclass
class Measurement:
    capabilities: dict[str, bool] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """Why a capability is missing, or was not tried."""
    timings: dict[str, Timing] = field(default_factory=dict)
    untimed: dict[str, str] = field(default_factory=dict)
    """Why a kernel has no timing."""

    def add(self, step: _Step) -> None:
        name, error = step.step, first_line(step.error)
        if step.timing:
            self.timings[name] = _with_round(self.timings.get(name), step.timing)
        elif step.timed:
            self.untimed[name] = error
        else:
            self.notes |= {name: error} if error else {}
            if step.tried and not signs.of_machine(step.error):
                self.capabilities[name] = not error


def measure(prober: Prober, gpu: Gpu | None, *, rocm: bool) -> Measurement:
    """With no `gpu`, the CPU is measured."""
    found = Measurement()
    for step in _take(prober, gpu, ()):
        found.add(step)
    absent = [name for name in FUSED_ATTENTION if found.capabilities.get(name) is False]
    if rocm and absent and prober.environ.get(OPT_IN_VARIABLE) != "1":
        # torch reads the variable once, so this takes a process of its own.
        opted_in = dataclasses.replace(prober, environ={**prober.environ, OPT_IN_VARIABLE: "1"})
        for step in _take(opted_in, gpu, absent):
            found.add(replace(step, step=step.step + OPT_IN))
    return found


def _take(prober: Prober, gpu: Gpu | None, steps: Sequence[str]) -> Iterator[_Step]:
    """Each step with its result. Whenever a process ends early, a new one takes the rest."""
    while True:
        arguments = ["cuda" if gpu else "cpu", str(prober.timeout), *steps]
        # The script limits each step. The limit here is for a process that cannot end itself.
        done = prober.run_on(gpu, "gfxgate_measure.py", arguments, 3 * prober.timeout)
        lines = re.findall(r'(?m)^\{"step".*\}', done.stdout)
        reports = [msgspec.json.decode(line, type=_Step) for line in lines]
        yield from (report for report in reports if report.ended)
        if reports and reports[-1].ended and not reports[-1].rest:
            return
        if not reports or done.code is None:
            console.warn(f"not all capabilities and timings were measured: {_ending(done)}")
            return
        last = reports[-1]
        if not last.ended:
            hung = "Timeout (" in done.stderr
            error = f"it hangs for {prober.timeout:g} s" if hung else _ending(done)
            tried = "SIGKILL" not in error and not signs.of_machine(done.stderr)
            yield replace(last, error=error, tried=tried)
        if not (steps := [step for step in last.rest if step != last.step]):
            return
        if gpu and prober.trouble(gpu):
            console.warn(f"{gpu} did not work after {last.step}, so no more was measured")
            return


def _ending(done: Finished) -> str:
    if done.code is None:
        return "the process did not end; on a slow machine, raise --device-timeout"
    ending = f"the process {deaths.describe(done.code, done.stderr)}"
    if sign := signs.of_wheel(done.stderr):
        return f"{ending}: {sign.meaning}"
    return f"{ending}: {last_lines(done.stderr, 1)}" if done.code == 1 else ending


def _with_round(earlier: Timing | None, new: Timing) -> Timing:
    earlier = earlier or new
    return replace(
        new,
        seconds=min(earlier.seconds, new.seconds),
        yardstick=min(earlier.yardstick, new.yardstick),
        peak_memory=max(earlier.peak_memory, new.peak_memory),
        rounds=(*earlier.rounds, new.seconds),
    )
