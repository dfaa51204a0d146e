"""JUnit files as other tools write them, and compare's totals by file."""

import random
import tracemalloc

import pytest

from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.results import compare, junit_import
from gfxgate.results.compare import Side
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
