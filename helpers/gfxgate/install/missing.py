"""What an environment that the user gave lacks for the tests. That is never the wheel's fault."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gfxgate import console, processes
from gfxgate.errors import MachineFault
from gfxgate.install.companions import COMPANIONS
from gfxgate.install.packages import Needs, name_of
from gfxgate.install.venv import applies
from gfxgate.paths import INSIDE
from gfxgate.records import THIS_OS, Record
from gfxgate.text import count, last_lines, shell_command

_HARNESS = "torch.testing._internal.common_utils"
_TIMEOUT = 300


class _Answer(Record, frozen=True):
    """What inside/gfxgate_imports.py prints."""

    python: str
    absent: set[str]
    of_harness: set[str]
    essential: dict[str, set[str]]
    mentioned: set[str]


@dataclass(frozen=True)
class PackageCheck:
    python: Path
    environ: Mapping[str, str]

    def for_files(self, needs: Needs) -> tuple[str, ...]:
        """The missing packages that the files import. Raises if none of the files could run."""
        if not needs.packages:
            return ()
        requirements = [*needs.packages, *needs.companions, *map(name_of, needs.optional)]
        requirements += needs.optional_companions
        conftest = [needs.conftest] if needs.conftest else []
        found = self._ask(requirements, [*needs.files, *conftest])
        of_all = found.absent & {"pytest"}
        of_all = of_all.union(*(found.essential.get(str(path), ()) for path in conftest))
        stopped = [path for path in needs.files if of_all or found.essential.get(str(path))]
        # PyTorch's CI lacks a package too if its marker excludes this Python.
        applicable = {name_of(one) for one in needs.optional if applies(one, found.python)}
        unwanted = set(map(name_of, needs.optional)) - applicable
        missing = of_all.union(found.mentioned - unwanted, *found.essential.values())
        if stopped and len(stopped) == len(needs.files):
            raise MachineFault(self._advice(missing, requirements, "so no test can run"))
        if missing:
            effect = f"{count(len(stopped), 'file')} cannot run" if stopped else "tests may not run"
            console.warn(self._advice(missing, requirements, f"so {effect}"))
        return tuple(sorted(missing))

    def for_any_suite(self, requirements: Sequence[str]) -> None:
        """Raise if pytest or torch's test harness cannot start, and warn of other absences."""
        found = self._ask(requirements, ())
        if essential := (found.absent & {"pytest"}) | found.of_harness:
            effect = "so no test can run (`gfxgate check` needs only torch)"
            raise MachineFault(self._advice(found.absent, requirements, effect, essential))
        if found.absent:
            console.warn(self._advice(found.absent, requirements, "which PyTorch's tests import"))

    def _ask(self, requirements: Iterable[str], files: Iterable[Path]) -> _Answer:
        packages = list(map(name_of, requirements))
        with tempfile.TemporaryDirectory() as folder:
            request = Path(folder, "request.json")
            fields = {"packages": packages, "files": list(map(str, files)), "harness": _HARNESS}
            request.write_bytes(msgspec.json.encode(fields))
            command = [str(self.python), str(INSIDE / "gfxgate_imports.py"), str(request)]
            done = processes.run(command, self.environ, self.python.parent, _TIMEOUT)
        try:
            return msgspec.json.decode(last_lines(done.stdout, 1), type=_Answer)
        except msgspec.DecodeError:
            raise MachineFault(
                f"cannot list the packages of {self.python}:\n{last_lines(done.stderr)}\n"
                "Check that it runs, and is Python 3.10 or later."
            ) from None

    def _advice(
        self, missing: set[str], requirements: Sequence[str], effect: str, cause: Iterable[str] = ()
    ) -> str:
        """`cause` is the part of `missing` that has the effect, if not all of it does."""
        # A companion from the usual index would replace the torch under test.
        ordinary = [one for one in requirements if name_of(one) in missing - set(COMPANIONS)]
        installer = pip_of(self.python, "install", has_pip=not self._ask(["pip"], ()).absent)
        command = [*installer, *dict.fromkeys(ordinary)]
        steps = [f"Install with: {shell_command(command, THIS_OS)}"] if ordinary else []
        steps += [
            f"Take {name} from the index of this torch." for name in missing & set(COMPANIONS)
        ]
        return "\n".join(
            [f"{self.python} lacks {', '.join(sorted(cause or missing))}, {effect}.", *steps]
        )


def pip_of(python: Path, verb: str, *, has_pip: bool) -> list[str]:
    """The first words of a pip command for this Python. uv makes venvs that have no pip."""
    return (
        [str(python), "-m", "pip", verb]
        if has_pip
        else ["uv", "pip", verb, "--python", str(python)]
    )
