"""Turns the ways that people write a test's name into ids.

    pytorch/test/test_nn.py          a path, absolute or relative
    test_nn.py TestNN.test_x         two words, as PyTorch's hint for a rerun has them
    TestNN.test_x, TestNN::test_x    with no file

`in_tree` looks them up in the source, and `in_results` among the ids of a run. The second also
takes a function's name alone.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from gfxgate import console, ids
from gfxgate.errors import BadInput
from gfxgate.planning.upstream import RUN_BY_OTHERS
from gfxgate.text import nearest, some
from gfxgate.tree import TestTree

_CLASS_FIRST = re.compile(r"(?:__main__\.)?(_*[A-Z]\w*)(?:\.(?!py\b)([^/\\]+))?", re.ASCII)
# What instantiate_device_type_tests appends to the name of a device-generic class.
_DEVICE_SUFFIX = re.compile(r"(CPU|CUDA|XPU|MPS|HPU|XLA|META|LAZY|PRIVATEUSE1)$")
_NO_TESTS_IN = re.compile(r"\..*|.*\.egg|__pycache__|build|dist|node_modules|venv|site-packages")


def joined(words: Iterable[str]) -> list[str]:
    """One word for each name, spelled as an id. Where no file was given, `ids.file_of` is empty.

    It reads no file, and leaves its own result as it is.
    """
    names: list[str] = []
    file = ""
    for word in (word.strip() for word in words):
        if not word.strip(ids.SEPARATOR):
            raise BadInput(f"{word!r} names no test. Is a variable in the command empty?")
        first, rest = ids.file_of(word), ids.name_of(word)
        if found := _CLASS_FIRST.fullmatch(first):
            if file and names[-1] == file:
                names.pop()
            names.append(file + ids.SEPARATOR + ids.join(found[1], found[2] or "", rest))
        elif word != "python":
            names.append(word)
            file = word if ids.is_file(word) else ""
    return names


def in_tree(words: Iterable[str], tree: TestTree) -> list[str]:
    """The ids that `words` name. Each file exists; whether it has the test shows on collection."""
    found: list[str] = []
    for name in joined(words):
        file, test = ids.file_of(name), ids.name_of(name)
        if not file:
            found.append(ids.join(_only(_files_defining(test, tree), test, str(tree.tests)), test))
        elif test:
            found.append(ids.join(existing_file(file, tree), test))
        else:
            found += files_named(file, tree)
    return list(dict.fromkeys(found))


def in_results(words: Iterable[str], recorded: Iterable[str]) -> list[str]:
    """The ids that `words` name, with their files as `recorded` has them where it has them."""
    recorded = list(recorded)
    files = set(map(ids.file_of, recorded))
    found = []
    for name in joined(words):
        file, test = ids.file_of(name), ids.name_of(name)
        if file:
            match = next((one for one in _spellings(file) if one in files), None)
            namesakes = [] if match else _with_function_name(name, recorded)
            found += namesakes or [ids.join(match or ids.normalize(file), test)]
        else:
            holders = {
                ids.file_of(one)
                for one in recorded
                if (own := ids.name_of(one)) == test or ids.is_under(own, test)
            }
            found.append(ids.join(_only(sorted(holders), test, "that run"), test))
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
    own, *tails = _spellings(name)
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


def _with_function_name(name: str, recorded: Iterable[str]) -> list[str]:
    """The tests of that name in any file and class, as skip lists name them."""
    return [test for test in recorded if ids.split_class(ids.name_of(test))[1] == name]


def _spellings(name: str) -> Iterator[str]:
    """The name with / and .py, and then what follows each folder in it that is called test(s)."""
    path = PurePosixPath(name.replace("\\", "/").removesuffix(".py") + ".py")
    yield path.as_posix()
    for depth, part in enumerate(path.parent.parts, 1):
        if part in ("test", "tests"):
            yield "/".join(path.parts[depth:])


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


def _only(files: Sequence[str], test: str, where: str) -> str:
    if not files:
        raise BadInput(f"no file of {where} has {test}. Check the name, or put its file before it.")
    if len(files) > 1:
        raise BadInput(
            f"{test} may be in {some(files)}. Put its file before it, as in "
            f"{ids.join(files[0], test)}."
        )
    return files[0]
