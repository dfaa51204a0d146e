"""Keeps the wheel's ROCm libraries apart from other ROCm installations and from other runs."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from gfxgate import console

if sys.platform == "win32":
    SEARCH_PATH = "PATH"
    _MARKERS = ("amdhip64*.dll", "rocblas.dll")
else:
    SEARCH_PATH = "LD_LIBRARY_PATH"
    _MARKERS = ("libamdhip64.so*", "libhsa-runtime64.so*", "librocblas.so*", "libMIOpen.so*")
_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")
_OWN_RUNTIME = ("_rocm_sdk_core*", "rocm_sdk_core-*", "torch/lib/*amdhip64*")
# What the libraries would otherwise keep below the home folder, and reuse with the next wheel.
_STATE_FOLDERS = {
    "MIOPEN_CUSTOM_CACHE_DIR": "miopen",
    "MIOPEN_USER_DB_PATH": "miopen-db",
    "AMD_COMGR_CACHE_DIR": "comgr",
    "PYTORCH_KERNEL_CACHE_PATH": "kernels",
}
_STATE_FILES = {"ROCFFT_RTC_CACHE_PATH": "rocfft.db"}
STATE_VARIABLES = (*_STATE_FOLDERS, *_STATE_FILES)


def private_state(folder: Path) -> dict[str, str]:
    """Variables that put the libraries' kernel caches and tuning databases in `folder`."""
    for name in _STATE_FOLDERS.values():
        (folder / name).mkdir()
    return {
        variable: str(folder / name) for variable, name in (_STATE_FOLDERS | _STATE_FILES).items()
    }


def without_other_rocm(environ: Mapping[str, str], venv: Path | None) -> dict[str, str]:
    """Warn of other ROCm installations on the library path, and take them off it.

    They stay if the torch in `venv` brings no ROCm of its own, as a local build may not.
    """
    entries = environ.get(SEARCH_PATH, "").split(os.pathsep)
    others = [entry for entry in entries if entry and _is_other_rocm(Path(entry), venv)]
    if not others:
        return dict(environ)
    found = f"{SEARCH_PATH} names a ROCm outside the venv ({', '.join(others)})"
    if not (venv and _has_own_runtime(venv)):
        console.warn(f"{found}, so torch may load its libraries")
        return dict(environ)
    console.warn(
        f"{found}, whose libraries could replace the wheel's, so the tests do not get that part. "
        f"To keep it, give --env {SEARCH_PATH}=..."
    )
    return {**environ, SEARCH_PATH: os.pathsep.join(e for e in entries if e not in others)}


def _is_other_rocm(folder: Path, venv: Path | None) -> bool:
    # Windows' display driver puts its HIP runtime in System32.
    expected = map(Path, filter(None, [venv, os.environ.get("SYSTEMROOT")]))
    try:
        if any(folder.resolve().is_relative_to(root.resolve()) for root in expected):
            return False
        return any(any(folder.glob(marker)) for marker in _MARKERS)
    except OSError:
        return False


def _has_own_runtime(venv: Path) -> bool:
    return any(any(venv.glob(f"{site}/{part}")) for site in _SITE_PACKAGES for part in _OWN_RUNTIME)
