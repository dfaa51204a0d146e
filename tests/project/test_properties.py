"""Seeded properties of what we parse and match, each against a plain reference."""

import random
import re
import shlex
from collections import Counter

import pytest
from msgspec.structs import replace

from gfxgate import catalog, versions
from gfxgate.investigate import order
from gfxgate.machine.driver import target_name
from gfxgate.planning import shards
from gfxgate.records import Rule, Task
from gfxgate.reports.markdown import code
from gfxgate.results import journal
from gfxgate.results.outcomes import Attempt, Outcome
from gfxgate.rules import load, write
from gfxgate.rules.conditions import in_range, ranges
from gfxgate.rules.match import Matcher
from gfxgate.text import redact, shell_command

AWKWARD = "ab \"'\\\n#[]=`$;é<&|"


@pytest.fixture(params=range(5))
def chance(request):
    return random.Random(request.param)


def text(chance, alphabet, most=8):
    return "".join(chance.choices(alphabet, k=chance.randint(1, most)))


def test_the_matcher_agrees_with_regular_expressions(chance):
    def matches(pattern, name):
        return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name)

    patterns = [
        (chance.choice(["", "", "A", "*", "A*"]), text(chance, "aAb__**?[", 5)) for _ in range(150)
    ]
    rules = [Rule("f.py", (f"{owner}::{name}" if owner else name,), "") for owner, name in patterns]
    tests = {(chance.choice(["A", "AB", "B"]), text(chance, "aAb__?[")) for _ in range(300)}
    found = dict(Matcher(rules).match("f.py", [f"f.py::{owner}::{name}" for owner, name in tests]))
    for owner, name in tests:
        expected = {
            n for n, (o, p) in enumerate(patterns) if matches(p, name) and matches(o or "*", owner)
        }
        assert {hit.place for hit in found.get(f"f.py::{owner}::{name}", ())} == expected


def test_rules_survive_writing_reading_and_removal(chance, tmp_path):
    rules = [
        Rule(
            "test_a.py",
            tuple(f"t{n}_{k}[{text(chance, AWKWARD)}]" for k in range(chance.randint(1, 3))),
            f"r{text(chance, AWKWARD, 30)}r",
            torch=(">=2.9",),
        )
        for n in range(20)
    ]
    path = tmp_path / "rules.toml"
    path.write_text("\n# note\n".join(map(write.render, rules)), "utf-8")

    def read():
        return load.load(catalog.load(), [path], shipped=False).checked().rules

    assert [replace(rule, source="") for rule in read()] == rules
    doomed = {name for rule in rules for name in rule.tests if chance.random() < 0.5}
    write.removing(path, {int(rule.source.rpartition(":")[2]): doomed for rule in read()}).save()
    kept = [
        replace(rule, tests=tuple(name for name in rule.tests if name not in doomed))
        for rule in rules
    ]
    assert [replace(rule, source="") for rule in read()] == [rule for rule in kept if rule.tests]
    assert path.read_text("utf-8").count("# note\n") == 19


def test_ranges_cover_exactly_their_versions(chance):
    every = [f"2.{minor}" for minor in range(1, 25)]
    chosen = set(chance.sample(every, 10))
    made = ranges(chosen)
    assert {
        one for one in every if any(in_range(f"{one}.1a0+rocm7.1", text) for text in made)
    } == chosen


def test_builds_sort_by_their_numbers(chance):
    numbers = sorted(
        {
            (
                chance.randint(9, 11),
                chance.randint(6, 11),
                chance.randint(0, 15),
                chance.randint(10, 28),
            )
            for _ in range(50)
        }
    )
    builds = [
        f"2.{minor}.0+rocm{major}.{second}.0a202601{day}" for minor, major, second, day in numbers
    ]
    assert sorted(chance.sample(builds, len(builds)), key=versions.build_order) == builds


@pytest.mark.parametrize(
    ("version", "channel", "rocm"),
    [
        ("2.10.0a0+rocm7.10.0a20251015", "nightly", "7.10.0a20251015"),
        ("2.9.0+devrocm7.10.0.dev0-efed3c", "2.9", "7.10.0.dev0"),
        ("2.12.0a0+git1a2b3c4d.rocm7.10.0", "nightly", "7.10.0"),
        ("2.13.0+rocm10.1.0a20260811.bkc.20260813", "2.13", "10.1.0a20260811"),
        ("2.14.0.dev20260702+rocm7.2", "nightly", "7.2"),
        ("2.10.0+cpu", "2.10", ""),
    ],
)
def test_every_known_form_of_version(version, channel, rocm):
    assert (versions.channel_of(version), versions.rocm_of(version)) == (channel, rocm)


def test_kfd_writes_targets_in_hex():
    assert [*map(target_name, (90010, 90012, 90402, 110501, 120500))] == [
        "gfx90a",
        "gfx90c",
        "gfx942",
        "gfx1151",
        "gfx1250",
    ]


def test_shards_share_every_test_once_and_evenly_in_any_order(chance):
    seconds = {
        f"f{n}.py": {
            f"f{n}.py::t{k}": chance.expovariate(1) for k in range(chance.choice([3, 30, 900]))
        }
        for n in range(15)
    }
    tasks = [Task(file, weight=sum(own.values())) for file, own in seconds.items()]
    count = chance.randint(2, 7)
    loads, owners = Counter(), Counter()
    for task in shards.assign(tasks, count, {(file, ""): own for file, own in seconds.items()}):
        own = seconds[task.file]
        known = {test: time for test, time in own.items() if chance.random() < 0.9}
        for shard in (n for n in range(1, count + 1) if task.shares[n - 1]):
            part = shards.part(chance.sample(list(own), len(own)), task.shares, shard, known)
            owners.update(part)
            loads[shard] += sum(own[test] for test in part)
    assert owners == Counter(test for own in seconds.values() for test in own)
    assert max(loads.values()) < 1.1 * sum(loads.values()) / count


def test_a_journal_cut_anywhere_loses_only_its_last_line(chance, tmp_path):
    events = [
        journal.Attempted(text(chance, AWKWARD), "", Attempt(Outcome.PASSED)) for _ in range(20)
    ]
    path = tmp_path / "journal.jsonl"

    def append(some):
        writer = journal.Writer(path)
        for event in some:
            writer.add(event)
        writer.close()

    append(events)
    kept = path.read_bytes()[: chance.randrange(path.stat().st_size)]
    path.write_bytes(kept)
    append(events[:1])
    whole = kept.count(b"\n") + kept.endswith(b"}}")
    assert list(journal.read(path)) == events[:whole] + events[:1]


def test_order_takes_a_logarithmic_number_of_runs(chance):
    candidates = [str(n) for n in range(4096)]
    planted = sorted(chance.sample(candidates, chance.randint(1, 3)), key=int)
    runs = []
    answer = order.search(candidates, lambda before: runs.append(1) or set(planted) <= set(before))
    assert answer == order.Answer("order", tuple(planted))
    assert len(runs) <= 8 + 13 * len(planted)


def test_text_stays_text(chance):
    for _ in range(100):
        word = text(chance, AWKWARD.replace("\n", ""), 12)
        assert shlex.split(shell_command(["run", word], "linux")) == ["run", word]
        quoted = shell_command([word], "windows")
        assert (
            quoted == word
            if word.isalnum() and word.isascii()
            else re.fullmatch(r"'([^']|'')*'", quoted)
        )
        fence, inner = re.fullmatch(r"(`+)(.*?)\1", code(f"x{word}x")).groups()
        assert fence not in inner
        password = "pw" + text(chance, "ab@:/%!'", 12)
        assert redact(f"see https://me:{password}@host/x?token={password} now").count("pw") == 0
