"""Which rules name which tests. A name matches whole, and only `*` is a wildcard."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gfxgate.ids import name_of
from gfxgate.ids import split_class as split_class
from gfxgate.records import Rule
from gfxgate.text import wildcard as wildcard

_PRECEDENCE = {"skip": 0, "flaky": 1, "xfail": 2}
_DEVICES = ("_cpu", "_cuda")
_DTYPES = (
    "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
).split()


def spellings(rule: Rule, name: str) -> list[str]:
    """The names that one name of a rule stands for.

    PyTorch takes one dtype off a test's name, and with it a device that comes just before it.
    """
    if not rule.dtypes:
        return [name]
    devices = _DEVICES if name.endswith(_DEVICES) else ("", *_DEVICES)
    return [name, *(f"{name}{device}_{dtype}" for device in devices for dtype in _DTYPES)]


def hides_file(rule: Rule) -> bool:
    return "*" in rule.tests and not rule.exact


def fits_variant(rule: Rule, variant: str | None) -> bool:
    return (
        variant is None or not rule.variant or any(wildcard(one, variant) for one in rule.variant)
    )


class Hit(NamedTuple):
    """One name of one rule."""

    place: int
    """The rule's index in the list."""
    name: str


class _Entry(NamedTuple):
    owner: str
    test: str
    hit: Hit
    needle: str
    """The longest plain piece of `test`, which rules most names out at little cost."""


def _entry(hit: Hit, spelling: str) -> _Entry:
    owner, test = split_class(spelling)
    return _Entry(owner, test, hit, max(test.split("*"), key=len))


class _Names:
    """The names of the rules that share a `file`, arranged so that an id meets few of them.

    Test names are words joined by `_`. A pattern is filed under the start of one of its words,
    the one that the fewest other patterns have, and is tried only on names that have it too.
    """

    def __init__(self, entries: Sequence[_Entry]) -> None:
        self._exact: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._filed: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._unfiled: list[_Entry] = []
        self._of_word = cache(self._filed_under)
        self._of_class = cache(self._unfiled_in)
        use = Counter(start for entry in entries for start in _word_starts(entry.test))
        for entry in entries:
            if "*" not in entry.test:
                self._exact[entry.test].append(entry)
            elif starts := _word_starts(entry.test):
                self._filed[min(starts, key=lambda start: (use[start], -len(start)))].append(entry)
            else:
                self._unfiled.append(entry)
        self._lengths = sorted(set(map(len, self._filed)))

    def hits(self, owner: str, test: str, words: list[str]) -> list[Hit]:
        candidates = [*self._exact.get(test, ()), *self._of_class(owner)]
        for filed in filter(None, map(self._of_word, words)):
            candidates += filed
        return [
            hit
            for its_owner, pattern, hit, needle in candidates
            if needle in test and wildcard(pattern, test) and wildcard(its_owner or "*", owner)
        ]

    def _filed_under(self, word: str) -> list[_Entry]:
        starts = [word[:length] for length in self._lengths if length <= len(word)]
        return [entry for start in starts for entry in self._filed.get(start, ())]

    def _unfiled_in(self, owner: str) -> list[_Entry]:
        return [entry for entry in self._unfiled if wildcard(entry.owner or "*", owner)]


def _word_starts(pattern: str) -> list[str]:
    """Texts that must each begin a word of any name that the pattern matches."""
    return [start for word in pattern.split("_") if (start := word.partition("*")[0])]


class Matcher:
    """Rules are known by their index in `rules`. A `variant` of None stands for any."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = rules
        entries: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._by_file: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        self._exact: defaultdict[str, defaultdict[str, list[Hit]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for index, rule in enumerate(rules):
            self._by_file[rule.file, rule.exact].append(index)
            for name in rule.tests:
                for spelling in spellings(rule, name):
                    if rule.exact:
                        self._exact[rule.file][spelling].append(Hit(index, name))
                    else:
                        entries[rule.file].append(_entry(Hit(index, name), spelling))
        self._names = {pattern: _Names(own) for pattern, own in entries.items()}

    def about(self, file: str, variant: str | None = None) -> list[int]:
        """The indexes of the rules whose `file` takes in this one."""
        return [
            index
            for (pattern, exact), indexes in self._by_file.items()
            if (pattern == file if exact else wildcard(pattern, file))
            for index in indexes
            if fits_variant(self.rules[index], variant)
        ]

    def match(
        self, file: str, ids: Iterable[str], variant: str | None = None
    ) -> Iterator[tuple[str, set[Hit]]]:
        """Those of a file's ids that rules name, each with all that name it."""
        applying = set(self.about(file, variant))
        tables = [names for pattern, names in self._names.items() if wildcard(pattern, file)]
        exact: Mapping[str, list[Hit]] = self._exact.get(file, {})
        for test in ids if applying else ():
            whole = name_of(test)
            owner, name = split_class(whole)
            words, hits = name.split("_"), [*exact.get(whole, ())]
            for table in tables:
                hits += table.hits(owner, name, words)
            if hits and (own := {hit for hit in hits if hit.place in applying}):
                yield test, own

    def winner(self, places: Iterable[int]) -> int:
        """The index of the rule that decides whether a test runs, of those that name it."""
        return self.ranked(places)[0]

    def ranked(self, indexes: Iterable[int]) -> list[int]:
        """In order of precedence. The first whose `error` fits a failure excuses it."""
        return sorted(indexes, key=lambda index: (_PRECEDENCE[self.rules[index].action], index))
