"""What was tested and where, as labelled lines that every report words alike."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from gfxgate.records import Gpu, Host, Run
from gfxgate.text import is_link


class Fact(NamedTuple):
    label: str
    text: str
    link: str = ""
    """An http(s) address, or nothing."""


def href(address: str) -> str:
    """A web address with its spaces and brackets quoted, or nothing for any other text."""
    quoted = quote(address, safe="%/:=&?~#+!$,;@", errors="replace")
    return quoted if is_link(quoted) else ""


def text_fragment(text: str) -> str:
    """`text` as it follows `#:~:text=` in an address that opens a file at that text."""
    return quote(text, safe="").replace("-", "%2D")


def tested(run: Run) -> list[Fact]:
    """The wheel and the tests."""
    wheel, source = run.wheel, run.source
    facts = []
    if wheel:
        origin = f" from {wheel.index}" if wheel.index else ""
        facts += [
            Fact("Wheel", f"torch {wheel.version}{origin}"),
            *(Fact("Wheel file", f"{name} (sha256 {sha})") for name, sha in wheel.files.items()),
            Fact("ROCm", wheel.rocm),
            Fact("torch commit", wheel.commit),
        ]
    if source:
        how = _joined([source.how, "exact" if source.exact else "inexact"], "; ")
        facts += [
            Fact("Tests", f"{_joined([source.repository or source.path, source.commit])} ({how})")
        ]
    facts += [Fact("Missing packages", ", ".join(run.unavailable))]
    return [fact for fact in facts if fact.text]


def location(run: Run) -> list[Fact]:
    """The machines that it ran on. Runs of format 1 may know only their GPUs and driver."""
    facts = []
    for host in run.hosts:
        label = f"Shard {host.shard}" if len({one.shard for one in run.hosts}) > 1 else "Host"
        facts += [Fact(label, _host(host), href(host.job_url))]
    if not any(host.gpus for host in run.hosts):
        facts += [Fact("GPUs", ", ".join(map(_gpu, run.gpus)))]
    facts += [Fact("Driver", run.driver)]
    return [fact for fact in dict.fromkeys(facts) if fact.text or fact.link]


def system_of(host: Host) -> str:
    return _joined([host.system, host.kernel and f"kernel {host.kernel}"], ", ")


def gpu_models(run: Run) -> str:
    """`2 x Radeon RX 7900 XTX (gfx1100)`, with nothing that identifies a card."""
    models = Counter(f"{gpu.name} ({gpu.target})" for gpu in run.gpus)
    return ", ".join(f"{n} x {model}" if n > 1 else model for model, n in models.items())


def _host(host: Host) -> str:
    name = _joined([host.name, host.runner and f"(runner {host.runner})"])
    return _joined([name, system_of(host), host.cpu, *map(_gpu, host.gpus)], "; ")


def _gpu(gpu: Gpu) -> str:
    return f"GPU {gpu.mask} ({_joined([gpu.name, gpu.target, gpu.identity], ', ')})"


def _joined(parts: Iterable[str], separator: str = " ") -> str:
    return separator.join(filter(None, parts))
