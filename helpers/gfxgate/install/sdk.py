"""The paths that tests need in order to compile against rocm[devel]."""

import os
from collections.abc import Mapping
from pathlib import Path

from gfxgate import processes
from gfxgate.errors import NoWheel
from gfxgate.text import last_lines


def variables(python: Path, environ: Mapping[str, str]) -> dict[str, str]:
    def ask(*arguments: str) -> str:
        command = [str(python), "-m", "rocm_sdk", *arguments]
        done = processes.run(command, environ, python.parent, timeout=1800)
        if done.code != 0:
            raise NoWheel(
                f"`rocm-sdk {' '.join(arguments)}` failed:\n{last_lines(done.stderr)}\n"
                "It needs rocm[devel], and on Windows the right to make symbolic links "
                "(turn on Developer Mode)."
            )
        return last_lines(done.stdout, 1)

    ask("init")
    root = Path(ask("path", "--root"))
    system = root / "lib" / "rocm_sysdeps"
    libraries = [root / "lib" / "host-math" / "lib", system / "lib"]
    search_paths = {
        "PATH": [Path(ask("path", "--bin"))],
        "CMAKE_PREFIX_PATH": [Path(ask("path", "--cmake"))],
        "C_INCLUDE_PATH": [system / "include"],
        "CPLUS_INCLUDE_PATH": [system / "include"],
        "PKG_CONFIG_PATH": [system / "lib" / "pkgconfig"],
        "LD_LIBRARY_PATH": libraries,
        "LIBRARY_PATH": libraries,
    }
    return {
        "ROCM_HOME": str(root),
        "ROCM_PATH": str(root),
        "HIP_DEVICE_LIB_PATH": str(root / "lib" / "llvm" / "amdgcn" / "bitcode"),
    } | {
        name: os.pathsep.join(filter(None, [*map(str, folders), environ.get(name)]))
        for name, folders in search_paths.items()
    }
