"""Finds the packages that test files import and this Python lacks, without importing any.

As a script, it reads a request as JSON from the file that it is given, and prints the answer.
"""

import ast
import importlib.util
import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

_IMPORT_NAMES = {
    "opencv_python": "cv2",
    "pillow": "PIL",
    "protobuf": "google",
    "pywavelets": "pywt",
    "pyyaml": "yaml",
    "scikit_image": "skimage",
    "scikit_learn": "sklearn",
    "tb_nightly": "tensorboard",
    "unittest_xml_reporting": "xmlrunner",
}
_IMPORT = re.compile(rb"(?m)^([ \t]*)(?:import|from) ([\w.]+)")
_HARNESS = re.compile(r"torch\.(testing\._internal\..+|_\w+\.test_case)")


def import_name(package: str) -> str:
    """The module that a package is imported as, given its name on an index."""
    name = re.sub(r"[-.]", "_", re.split(r"[^\w.-]", package)[0]).lower()
    shortened = name.removeprefix("python_").removesuffix("_solver").removesuffix("_python")
    return _IMPORT_NAMES.get(name, shortened)


class Scanner:
    """Follows the imports of files into torch's test harness."""

    def __init__(self, absent: dict[str, str]) -> None:
        self._absent = absent
        torch = importlib.util.find_spec("torch")
        self._site = Path(torch.origin).parents[1] if torch and torch.origin else None
        self._essential: dict[Path, set[str]] = {}

    def mentioned(self, path: Path) -> set[str]:
        """The absent packages that a file imports anywhere, as in a function or under `try`."""
        modules = (module.partition(".")[0] for _, module in _imports(path))
        return {self._absent[module] for module in modules if module in self._absent}

    def essential(self, path: Path) -> set[str]:
        """The absent packages without which a file cannot be imported."""
        if path not in self._essential:
            found = self._essential[path] = set()
            for module in (module for indent, module in _imports(path) if not indent):
                package = self._absent.get(module.partition(".")[0])
                if package and _is_statement(path, module):
                    found.add(package)
                found |= self.of_harness(module)
        return self._essential[path]

    def of_harness(self, module: str) -> set[str]:
        if not (self._site and _HARNESS.fullmatch(module)):
            return set()
        return self.essential(self._site / f"{module.replace('.', '/')}.py")


def _imports(path: Path) -> Iterator[tuple[bytes, str]]:
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf") if path.is_file() else b""
    return ((indent, module.decode()) for indent, module in _IMPORT.findall(text))


def _is_statement(path: Path, module: str) -> bool:
    """Whether the file has this import as code, and not in a string. Parsing is slow."""
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return False
    return any(
        (isinstance(node, ast.Import) and any(alias.name == module for alias in node.names))
        or (isinstance(node, ast.ImportFrom) and node.module == module)
        for node in statements
    )


def answer(packages: Sequence[str], files: Sequence[str], harness: str) -> dict[str, object]:
    modules = {import_name(package): package for package in packages}
    absent = {one: package for one, package in modules.items() if not importlib.util.find_spec(one)}
    scanner, paths = Scanner(absent), [Path(file) for file in files if absent]
    return {
        "python": ".".join(map(str, sys.version_info[:3])),
        "absent": sorted(absent.values()),
        "of_harness": sorted(scanner.of_harness(harness) if absent else ()),
        "essential": {str(path): sorted(scanner.essential(path)) for path in paths},
        "mentioned": sorted({package for path in paths for package in scanner.mentioned(path)}),
    }


if __name__ == "__main__":
    print(json.dumps(answer(**json.loads(Path(sys.argv[1]).read_bytes()))))
