"""JUnit files as other tools write them, and compare's totals by file."""

import random
import tracemalloc

import pytest

from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.results import compare, junit_import, parity
from gfxgate.results.compare import Side
from gfxgate.results.outcomes import Kind, Outcome
from lab import linux_only
from recorded import record, result


def suite(*cases):
    return f'<?xml version="1.0" encoding="utf-8"?>\n<testsuite>{"".join(cases)}</testsuite>'


def case(name="test_x", time="1", body=""):
    return f'<testcase classname="test_a.TestA" name="{name}" time="{time}">{body}</testcase>'


def test_an_empty_file_in_a_folder_is_named_and_a_truncated_one_is_an_error(lab):
    lab.write("a/1.xml", suite(case()))
    lab.write("b/1.XML", suite(case(body='<failure message="broken"/>')))
    lab.write("b/2.xml", "")
    lab.write("b/3.xml", "\r\n".encode("utf-8-sig"))
    found = lab.gfxgate("compare", "a", "b", "--json").exits(1, "2.xml is empty", "3.xml is empty")
    assert [one["message"] for one in found.json["newly_failing"]] == ["broken"]
    lab.write("b/4.xml", suite(case())[:-5])
    lab.write("c/1.xml", "")
    for name, phrase in (
        ("b", "4.xml is not valid XML"),
        ("c", "is empty"),
        ("c/1.xml", "is empty"),
    ):
        with pytest.raises(BadInput, match=phrase):
            Side.read(str(lab.path / name))


@pytest.mark.parametrize("outcome", Outcome)
def test_the_verdict_our_junit_and_parity_agree_on_what_an_outcome_means(tmp_path, outcome):
    folder = record(tmp_path, [result("test_ok"), result("test_x", outcome)])
    run, xml = Side.read(str(folder)), Side.read(str(folder / "junit.xml"))
    failed = outcome.kind in (Kind.FAILED, Kind.DIED)
    assert (run.run.verdict == "failed") == failed
    assert (run.run.verdict == "passed") == (outcome.kind in (Kind.OK, Kind.SKIPPED))
    assert xml.results[result("test_x").key].outcome.kind is outcome.kind
    assert bool(parity.measure(run, run, []).rocm_failures) == failed


def test_times_are_read_in_any_locale(tmp_path):
    times = {"1,5": 1.5, "0,012": 0.012, "1,234.5": 1234.5, "1.234,5": 1234.5, "1 234,5": 1234.5}
    times |= {"1,234,567": 1234567, "1e-05": 1e-05, "7": 7, "": 0, "nan": 0, "-1": 0, "soon": 0}
    chance = random.Random(0)
    for seconds in (round(chance.lognormvariate(3, 4), 3) for _ in range(200)):
        english = f"{seconds:,.3f}"
        times |= {english: seconds, english.translate(str.maketrans(",.", ".,")): seconds}
    (path := tmp_path / "a.xml").write_text(suite(*(case(f"t{n}", t) for n, t in enumerate(times))))
    assert [one.seconds for one in junit_import.read([path])] == list(times.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_reads_alike_in_each_encoding(tmp_path, encoding):
    text = "\r\n " + suite(case(body="<failure>\r\n größer €\r\n</failure>"))
    (path := tmp_path / "a.xml").write_bytes(text.encode(encoding))
    assert [one.message for one in junit_import.read([path])] == ["größer €"]


def test_captured_output_is_not_held_in_memory(tmp_path):
    body = f"<failure>{'x' * 500_000}</failure><system-out>{'y' * 500_000}</system-out>"
    (path := tmp_path / "a.xml").write_text(suite(*(case(f"t{n}", body=body) for n in range(80))))
    tracemalloc.start()
    try:
        assert len(junit_import.read([path])) == 80
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@linux_only
def test_more_tests_than_fit_in_memory_are_refused(lab):
    import resource

    lab.write("a.xml", suite(*(case(f"t{n}" + "x" * 20_000) for n in range(3000))))

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))

    lab.gfxgate("compare", "a.xml", "a.xml", preexec_fn=limit).exits(2, "do not fit in")


def test_many_tests_that_each_grew_a_little_show_in_their_files_total(lab):
    for name, seconds in (("a", 0.045), ("b", 0.125)):
        grown = [result(f"test_{n}", seconds=seconds) for n in range(20)]
        added = [result("test_b.py::test_added", seconds=60)] * (name == "b")
        record(lab.path / name, [*grown, result("test_b.py::test_same", seconds=3), *added])
    lab.gfxgate("compare", "a", "b").exits(
        0, "Slower files (1):\n  test_a.py (0.9s -> 2.5s, 20 tests)", "test_b.py (3.0s -> 3.0s"
    )
    found = lab.gfxgate("compare", "a", "b", "--json", "--by-file").json
    assert [(one["id"], one["seconds_after"]) for one in found["files"]] == [
        ("test_a.py", 2.5),
        ("test_b.py", 3),
    ]
    assert found["slower_files"] == found["files"][:1]


def test_a_test_that_a_pytest_argument_left_out_is_not_gone(tmp_path):
    full = record(tmp_path / "a", [result("test_x"), result("test_bad", "failed")])
    part = record(tmp_path / "b", [result("test_x")], options=Options(pytest_arg=("-knot bad",)))
    found = compare.compare(Side.read(str(full)), Side.read(str(part)))
    assert (len(found.not_run), found.gone, found.fixed) == (1, [], [])
    assert "they differ in their `pytest_arg` option" in found.warnings[-1]


FAILURE = '<failure message="broken"/>'
PASSES, FAILS = suite(case()), suite(case(body=FAILURE))


def at(time, text):
    return text.replace("<testsuite>", f'<testsuite timestamp="2026-01-01T{time}">')


def side(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return Side.read(str(path))


def compared(path, before, after):
    a, b = side(path / "a", before), side(path / "b", after)
    return compare.compare(a.aligned_with(b), b.aligned_with(a))


FIRST, SECOND = (f"test_a/test_a-{digit * 16}.xml" for digit in "f0")
TWO_SUITES = f"<testsuites><testsuite>{case(body=FAILURE)}</testsuite><testsuite>{case()}</testsuite></testsuites>"
NESTED = suite(f"<testsuite>{case(body=FAILURE)}</testsuite>", case())
TWO_ROOTS = suite(case(body=FAILURE).replace("test_a.", "nccl.test.test_a."), case())
ADDRESSES = suite(case("test_x[a at 0x1]", body=FAILURE), case("test_x[a at 0x2]"))


@pytest.mark.parametrize(
    ("files", "outcome", "ambiguous"),
    [
        ({"1.xml": suite(case(), case(), case(body=FAILURE))}, "failed", False),
        ({"1.xml": suite(case(body=FAILURE), case())}, "flaky", False),
        ({"1.xml": suite(case(body=FAILURE), case(body="<skipped/>"))}, "failed", False),
        ({FIRST: at("01:00", FAILS), SECOND: at("02:00", PASSES)}, "flaky", False),
        ({FIRST: at("02:00", FAILS), SECOND: at("01:00", PASSES)}, "failed", True),
        ({FIRST: FAILS, SECOND: PASSES}, "failed", True),
        ({"nccl.xml": at("01:00", FAILS), "gloo.xml": at("02:00", PASSES)}, "failed", True),
        ({"nccl/1.xml": at("01:00", FAILS), "gloo/1.xml": at("02:00", PASSES)}, "failed", True),
        ({"dist-nccl-init-env/1.xml": FAILS, "dist-nccl-init-file/1.xml": PASSES}, "failed", True),
        ({"merged.xml": TWO_SUITES}, "failed", True),
        ({"1.xml": ADDRESSES}, "failed", True),
        ({"1.xml": NESTED}, "failed", True),
        ({"1.xml": TWO_ROOTS}, "failed", True),
        ({FIRST: at("05:00+05:00", PASSES), SECOND: at("01:00+00:00", FAILS)}, "failed", True),
        ({"1.xml": suite(case(body='<failure type="passed"/>'))}, "failed", False),
        ({"1.xml": suite(case(body='<error type="skipped"/>'))}, "failed", False),
    ],
)
def test_only_a_retry_excuses_a_failure(tmp_path, files, outcome, ambiguous):
    found = compared(tmp_path, {"1.xml": PASSES}, files)
    assert [one.outcome for one in Side.read(str(tmp_path / "b")).results.values()] == [outcome]
    assert len(found.newly_failing) == (outcome == "failed")
    assert any("ambiguous" in warning for warning in found.warnings) == ambiguous


@pytest.mark.parametrize("seed", range(40))
def test_no_new_failure_disappears_however_the_folders_are_named(tmp_path, seed):
    chance = random.Random(seed)
    layouts = ["{}/1.xml", "dist-{}/1.xml", "x/dist-{}-init-env/y/1.xml", "{}.xml", "job7-{}/r.xml"]
    layout = chance.choices(layouts, k=2) if seed % 2 else [chance.choice(layouts)] * 2
    failing = [{name: chance.random() < 0.5 for name in ("nccl", "gloo", "mpi")} for _ in "ab"]
    files = [
        {own.format(name): FAILS if fails else PASSES for name, fails in runs.items()}
        for own, runs in zip(layout, failing, strict=True)
    ]
    found = compared(tmp_path, *files)
    new = [name for name, fails in failing[1].items() if fails and not failing[0][name]]
    assert bool(found.newly_failing) >= bool(new)
    if layout[0] == layout[1]:
        assert (len(found.newly_failing), found.warnings) == (len(new), [])


def test_a_failure_of_one_variant_does_not_make_that_of_another_known(tmp_path):
    skips = suite(case(body="<skipped/>"))
    for number, (before, after, new) in enumerate(
        [
            ({"a/1.xml": FAILS}, {"a/1.xml": FAILS, "b/1.xml": FAILS}, True),
            ({"a/1.xml": FAILS, "b/1.xml": skips}, {"x/1.xml": skips, "y/1.xml": FAILS}, True),
            ({"a/1.xml": FAILS, "b/1.xml": FAILS}, {"x/1.xml": FAILS, "y/1.xml": FAILS}, False),
            ({"a/1.xml": FAILS}, {"x/1.xml": FAILS}, False),
        ]
    ):
        found = compared(tmp_path / str(number), before, after)
        assert (len(found.newly_failing), "ambiguous" in str(found.warnings)) == (new, new), after


def test_a_failure_with_no_name_counts_and_an_empty_case_does_not(tmp_path):
    nameless = f"<testcase>{FAILURE}</testcase>"
    found = compared(tmp_path, {"1.xml": PASSES}, {"1.xml": suite(case(), "<testcase/>", nameless)})
    assert [one.message for one in found.newly_failing] == ["broken"]


def test_a_file_that_holds_only_a_comment_is_named(tmp_path):
    comment = '<?xml version="1.0"?>\n<!-- no tests were run -->\n'
    found = compared(tmp_path, {"1.xml": PASSES}, {"1.xml": FAILS, "2.xml": comment})
    assert len(found.newly_failing) == 1
    assert found.warnings == [f"{tmp_path / 'b' / '2.xml'} is empty, and was left out"]
