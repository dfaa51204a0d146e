"""Looks up the names that people type in the test tree. typed_names.py lists their forms."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from gfxgate import console, ids
from gfxgate.errors import BadInput
from gfxgate.planning.upstream import RUN_BY_OTHERS
from gfxgate.text import nearest
from gfxgate.tree import TestTree
from gfxgate.typed_names import in_results as in_results
from gfxgate.typed_names import joined as joined
from gfxgate.typed_names import only_file, spellings

# What instantiate_device_type_tests appends to the name of a device-generic class.
_DEVICE_SUFFIX = re.compile(r"(CPU|CUDA|XPU|MPS|HPU|XLA|META|LAZY|PRIVATEUSE1)$")
_NO_TESTS_IN = re.compile(r"\..*|.*\.egg|__pycache__|build|dist|node_modules|venv|site-packages")


def in_tree(words: Iterable[str], tree: TestTree) -> list[str]:
    """The ids that `words` name. Each file exists; whether it has the test shows on collection."""
    found: list[str] = []
    for name in joined(words):
        file, test = ids.file_of(name), ids.name_of(name)
        if not file:
            found.append(
                ids.join(only_file(_files_defining(test, tree), test, str(tree.tests)), test)
            )
        elif test:
            found.append(ids.join(existing_file(file, tree), test))
        else:
            found += files_named(file, tree)
    return list(dict.fromkeys(found))


def files_named(name: str, tree: TestTree) -> list[str]:
    """The one file that a name stands for, or the test files in the folder that it stands for."""
    return _files_in_folder(name, tree) or [existing_file(name, tree)]


def existing_file(name: str, tree: TestTree) -> str:
    """The file of `tree` that a name or a path stands for, as ids name it."""
    here = _from_working_directory(name.removesuffix(".py") + ".py", tree)
    here = here if here and tree.path_of(here).is_file() else None
    if here and (name.startswith(".") or Path(name).is_absolute()):
        return here
    own, *tails = spellings(name)
    for file in (own, ids.normalize(name), here, *tails):
        if file and _stays_inside(file) and tree.path_of(file).is_file():
            if here not in (None, file):
                console.warn(f"{name} is taken as {file} of {tree.tests}; ./{name} is {here}")
            return file
    if not _stays_inside(own):
        raise BadInput(
            f"{name} is not under {tree.tests.name}/ ({tree.tests}). Name a file in that folder."
        )
    file = ids.normalize(name)
    advice = nearest(file, tree.files()) or " Names are relative to that folder."
    if name.isidentifier():
        advice += f" If it is a test, put its class before it, or use -k {name}."
    raise BadInput(f"there is no {file} in {tree.tests}.{advice}")


def collectable(tree: TestTree, folder: str = "") -> list[str]:
    """The files that pytest would collect by default, in all of `tree` or one of its folders."""
    return [
        file
        for file in tree.files()
        if (path := PurePosixPath(file)).is_relative_to(folder)
        and (path.name.startswith("test_") or path.name.endswith("_test.py"))
        and not any(map(_NO_TESTS_IN.fullmatch, path.parent.parts))
    ]


def _stays_inside(file: str) -> bool:
    return not (file.startswith("/") or ".." in file.split("/") or ":" in file)


def _from_working_directory(name: str, tree: TestTree) -> str | None:
    try:
        return Path(name).expanduser().resolve().relative_to(tree.tests.resolve()).as_posix()
    except (ValueError, OSError, RuntimeError):
        return None


def _files_in_folder(name: str, tree: TestTree) -> list[str]:
    """Empty if the name is also that of a file without its .py, unless it ends with a slash."""
    file = ids.normalize(name.rstrip("/\\"))
    if not name.endswith(("/", "\\")) and _stays_inside(file) and tree.path_of(file).is_file():
        return []
    for folder in (file.removesuffix(".py"), _from_working_directory(name, tree)):
        if folder and _stays_inside(folder) and tree.path_of(folder).is_dir():
            return collectable(tree, folder)
    return []


def _files_defining(test: str, tree: TestTree) -> list[str]:
    """The files whose source has the test's class, and its function if that tells them apart."""
    owner, function = ids.file_of(test), ids.name_of(test)
    generic = _DEVICE_SUFFIX.sub("", owner)
    texts = ((file, tree.path_of(file).read_bytes()) for file in collectable(tree))
    sources = {
        file: text.decode(errors="replace") for file, text in texts if generic.encode() in text
    }

    def has_function(source: str) -> bool:
        # Generated tests append their device, type and parameters to the function's name.
        defined = re.findall(r"\bdef (test\w*)", source)
        return any(re.match(rf"{name}(\b|_)", function) for name in defined)

    statement = re.compile(rf"(?m)^\s*class ({re.escape(owner)}|{re.escape(generic)})\b")
    files = [file for file, source in sources.items() if statement.search(source)]
    files = [file for file in files if has_function(sources[file])] or files
    if not tree.is_checkout:
        return files
    return sorted({one for file in files for one in _run_through(file, sources)})


def _run_through(file: str, sources: dict[str, str]) -> list[str]:
    """The file itself, or the one that imports its tests, as test_jit.py does those of jit/."""
    if not file.startswith(RUN_BY_OTHERS):
        return [file]
    statement = f"from {ids.module_of(file)} import"
    return [one for one, source in sources.items() if "/" not in one and statement in source] or [
        file
    ]
