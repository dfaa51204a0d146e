"""Test ids: `nn/test_pooling.py::TestPooling::test_max[2]`, with the file relative to test/.

A file's name alone is the id of that file. This is the only module that knows the separator;
inside/ cannot import it, and has gfxgate_ids.py.
"""

from pathlib import PurePosixPath

SEPARATOR = "::"


def file_of(test: str) -> str:
    return test.partition(SEPARATOR)[0]


def name_of(test: str) -> str:
    """What follows the file: the class, if there is one, and the test."""
    return test.partition(SEPARATOR)[2]


def is_file(test: str) -> bool:
    return SEPARATOR not in test


def join(*parts: str) -> str:
    """The id of a file, its classes and a test. Empty parts are left out."""
    return SEPARATOR.join(filter(None, parts))


def split_class(name: str) -> tuple[str, str]:
    """`Class::test[a::b]` as its class, which may be empty, and its test."""
    cut = name.partition("[")[0].rfind(SEPARATOR)
    return ("", name) if cut < 0 else (name[:cut], name[cut + len(SEPARATOR) :])


def is_under(test: str, parent: str) -> bool:
    """Whether `parent` is the test's file or class, or the test without its parameters."""
    return test.startswith((parent + SEPARATOR, f"{parent}["))


def module_of(file: str) -> str:
    """`nn.test_pooling` for `nn/test_pooling.py`."""
    return file.removesuffix(".py").replace("/", ".")


def normalize(name: str) -> str:
    """A file name or an id in our spelling: relative to test/, with / and .py."""
    file, separator, test = name.strip().partition(SEPARATOR)
    file = PurePosixPath(file.replace("\\", "/")).as_posix().removeprefix("test/")
    return file.removesuffix(".py") + ".py" + separator + test
