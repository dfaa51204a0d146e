"""Finding AMD GPUs on Windows and in WSL, which have no KFD files to read."""

import re
import sys
from functools import cache
from pathlib import Path

from gfxgate import files
from gfxgate.machine import facts

# The first three come with a ROCm SDK, and clinfo with AMD's display driver. WSL runs Windows'
# programs by their full names.
_TOOLS = ("offload-arch", "hipInfo", "rocminfo", "clinfo", "clinfo.exe")
_TARGET_LINE = re.compile(r"(?m)^\s*(?:(?:gcnArchName|(?:Device )?Name):?\s+)?(gfx[0-9a-f]+)\b")
# Integrated chips and Intel's Vega M are also sold as RX Vega, and are not gfx900.
_OTHER_VEGA = re.compile(r" rx vega (m|\d|1[01]) ")
_LIST_ADAPTERS = "(Get-CimInstance Win32_VideoController).Name"


def applies() -> bool:
    return sys.platform == "win32" or facts.is_wsl()


def targets_from_tools() -> tuple[str, ...]:
    listings = (_TARGET_LINE.findall(facts.output_of(tool)) for tool in _TOOLS)
    return tuple(next(filter(None, listings), []))


def names() -> tuple[str, ...]:
    """The AMD display adapters that Windows lists."""
    arguments = ("-NoProfile", "-NonInteractive", "-Command", _LIST_ADAPTERS)
    listed = facts.output_of("powershell.exe", *arguments).splitlines()
    return tuple(name.strip() for name in listed if re.search("AMD|Radeon", name))


def target_of(name: str) -> str | None:
    """`gfx1100` for `AMD Radeon RX 7900 XTX`."""
    words = f" {' '.join(name.lower().split())} "
    if _OTHER_VEGA.search(words):
        return None
    for target, of_target in products().items():
        if any(f" {product.lower()} " in words for product in of_target):
            return target
    return None


@cache
def products() -> dict[str, list[str]]:
    """The product names of each target."""
    path = Path(__file__).with_suffix(".toml")
    return files.parse_toml(files.read_text(path), path.name)
