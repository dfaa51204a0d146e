"""Reading an entry of TheRock's lists, which is a piece of a pytest `-k` expression."""

import ast
import itertools
import re

from gfxgate import ids

_MOST_ALTERNATIVES = 100


def patterns_of(entry: str) -> list[tuple[str, str]]:
    """The file and name patterns that hide what the entry hides. Empty if none can."""
    if not re.search(r"\s|^\(", entry.partition("[")[0]):
        is_class = re.fullmatch(r"Test\w*", entry)
        return [("*", ids.join(f"*{entry}*", "*") if is_class else f"*{entry}*")]
    try:
        return [_pattern(words) for words in _alternatives(ast.parse(entry, mode="eval").body)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _alternatives(node: ast.expr) -> list[tuple[str, ...]]:
    """The expression as alternatives, each of which is words that must all occur."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return [(ast.unparse(node),)]
    if not isinstance(node, ast.BoolOp):
        raise ValueError("a rule can express only `and` and `or`")
    parts = [_alternatives(value) for value in node.values]
    if isinstance(node.op, ast.Or):
        return [words for part in parts for words in part]
    found = list(itertools.islice(itertools.product(*parts), _MOST_ALTERNATIVES + 1))
    if len(found) > _MOST_ALTERNATIVES:
        raise ValueError("there are too many alternatives")
    return [tuple(itertools.chain.from_iterable(choice)) for choice in found]


def _pattern(words: tuple[str, ...]) -> tuple[str, str]:
    """A word that ends in .py is part of a file's name, and a capitalised one of a class's."""
    files = [word for word in words if word.endswith(".py")]
    classes = [word for word in words if word not in files and word[0].isupper()]
    names = [word for word in words if word not in files + classes]
    names.sort(key=lambda word: not word.startswith("test"))
    name = "*".join(["", *names, ""])
    if len(files) > 1 or not (classes or names):
        raise ValueError("it does not name tests of one file")
    return f"*{''.join(files)}", ids.join("*".join(["", *classes, ""]), name) if classes else name
