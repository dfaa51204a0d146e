"""Turns the ways that people write a test's name into ids.

    pytorch/test/test_nn.py          a path, absolute or relative
    test_nn.py TestNN.test_x         two words, as PyTorch's hint for a rerun has them
    TestNN.test_x, TestNN::test_x    with no file
    test_x                           a function alone, where there are results to look in

This module looks them up among recorded ids, and planning/names.py in the source.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from gfxgate import ids
from gfxgate.errors import BadInput
from gfxgate.text import some

_CLASS_FIRST = re.compile(r"(?:__main__\.)?(_*[A-Z]\w*)(?:\.(?!py\b)([^/\\]+))?", re.ASCII)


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


def in_results(words: Iterable[str], recorded: Iterable[str]) -> list[str]:
    """The ids that `words` name, with their files as `recorded` has them where it has them."""
    recorded = list(recorded)
    files = set(map(ids.file_of, recorded))
    found = []
    for name in joined(words):
        file, test = ids.file_of(name), ids.name_of(name)
        if not file:
            holders = sorted(set(map(ids.file_of, matching(name, recorded))))
            found.append(ids.join(only_file(holders, test, "that run"), test))
        elif match := next((one for one in spellings(file) if one in files), None):
            found.append(ids.join(match, test))
        else:
            found += matching(name, recorded) or [ids.normalize(name)]
    return list(dict.fromkeys(found))


def matching(name: str, recorded: Collection[str]) -> list[str]:
    """The recorded ids that one name from `joined` stands for, in however many files."""
    file, test = ids.file_of(name), ids.name_of(name)
    if not file:
        return [one for one in recorded if _covers(test, ids.name_of(one))]
    for whole in (ids.join(spelling, test) for spelling in spellings(file)):
        if found := [one for one in recorded if _covers(whole, one)]:
            return [whole] if whole in found else found
    # Skip lists name a function with no file and no class.
    return [one for one in recorded if _covers(name, ids.split_class(ids.name_of(one))[1])]


def offer(name: str, recorded: Iterable[str]) -> str:
    """A sentence that offers the ids in which an unknown name occurs, or nothing."""
    word = name.removeprefix(ids.SEPARATOR).removesuffix(".py")
    holders = list(dict.fromkeys(one for one in recorded if word in one))
    return f" These have it in their names: {some(holders, 3)}." if holders else ""


def _covers(name: str, test: str) -> bool:
    return test == name or ids.is_under(test, name)


def spellings(name: str) -> Iterator[str]:
    """The name with / and .py, and then what follows each folder in it that is called test(s)."""
    path = PurePosixPath(name.replace("\\", "/").removesuffix(".py") + ".py")
    yield path.as_posix()
    for depth, part in enumerate(path.parent.parts, 1):
        if part in ("test", "tests"):
            yield "/".join(path.parts[depth:])


def only_file(files: Sequence[str], test: str, where: str) -> str:
    """The one file that has a test. It is an error if there are none or several."""
    if not files:
        raise BadInput(f"no file of {where} has {test}. Check the name, or put its file before it.")
    if len(files) > 1:
        raise BadInput(
            f"{test} may be in {some(files)}. Put its file before it, as in "
            f"{ids.join(files[0], test)}."
        )
    return files[0]
