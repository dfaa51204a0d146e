"""Which files a suite has, and the ways that people name a test."""

import random

import pytest

from gfxgate import catalog, console
from gfxgate.errors import BadInput
from gfxgate.options import Options
from gfxgate.planning import names, sources
from gfxgate.planning.suites import FileSelector
from gfxgate.records import Task
from gfxgate.tree import TestTree
from lab import linux_only, passing

RUN_TEST = """
import torch
from tools.testing.discover_tests import CPP_TEST_PREFIX, TESTS
open("never-run", "w")
ROCM_BLOCKLIST = ["test_blocked"]
if TEST_WITH_ROCM and isRocmArchAnyOf(("gfx1100",)):
    ROCM_BLOCKLIST.append("inductor/test_hangs")
WINDOWS_BLOCKLIST = ["test_blocked"]
JIT_EXECUTOR_TESTS = []
CUSTOM_HANDLERS = {}
def _is_cpp(test):
    return test.startswith(CPP_TEST_PREFIX) and not test.startswith("cpp_extensions")
CPP_TESTS = [test for test in TESTS if _is_cpp(test)]
def get_selected_tests(options) -> list[Unknown]:
    selected_tests = options.include
    if options.cpp:
        selected_tests = CPP_TESTS
    else:
        options.exclude.extend(CPP_TESTS)
    if sys.version_info[:2] < (3, 12) or sys.version_info[:2] >= (3, 14):
        options.exclude += [test for test in selected_tests if test == "test_some_pythons"]
    options.exclude.append("test_exact")
    selected_tests = exclude_tests(options.exclude, selected_tests, exact_match=True)
    return selected_tests
"""
EVERYWHERE = {"cpp_extensions/test_abi", "inductor/test_hangs", "test_exact_not"}
OTHERS = """
    cpp_api/test_x cpython/v3_14/test_set dynamo/cpython/3_13/test_set spincli/test_spin
    test_blocked test_exact test_some_pythons
""".split()


@pytest.fixture
def tree(lab, monkeypatch):
    monkeypatch.chdir(lab.path)
    for name in [*EVERYWHERE, *OTHERS]:
        lab.write(f"pytorch/test/{name}.py", "")
    lab.write("pytorch/tools/testing/discover_tests.py", f"print({[*EVERYWHERE, *OTHERS]})")
    lab.write("pytorch/test/run_test.py", RUN_TEST)
    return TestTree.checkout(lab.tree)


def selected(tree, suite="default", python="3.11", target="gfx942", **options):
    """The names of the files that run, and the warnings."""
    selector = FileSelector(
        catalog.load().suite(suite), Options(**options), tree, True, python, ("gloo",), (target,)
    )
    with console.kept_warnings() as warnings:
        return {task.file.removesuffix(".py") for task in selector.select()[0]}, warnings


@pytest.mark.parametrize(
    ("python", "more"),
    [
        ("3.11", set()),
        ("3.12", {"test_some_pythons"}),
        ("3.13", {"test_some_pythons", "dynamo/cpython/3_13/test_set"}),
        ("3.14", {"cpython/v3_14/test_set"}),
    ],
)
def test_the_files_follow_the_python(lab, tree, python, more):
    assert selected(tree, python=python) == (EVERYWHERE | more, [])
    assert not list(lab.path.rglob("never-run"))


@linux_only
def test_a_gpus_own_blocklist_holds_for_inductor_and_for_named_files(lab, tree):
    files = ["inductor/test_hangs", "test_blocked", "test_exact"]
    lab.write("gfxgate.toml", f"[suites.inductor]\nfiles = {files}")
    assert selected(tree, "inductor", target="gfx1101")[0] == {"inductor/test_hangs", "test_exact"}
    assert selected(tree, "inductor", target="gfx1100")[0] == {"test_exact"}
    assert selected(tree, target="gfx1100", include=tuple(files))[0] == {"test_exact"}


@pytest.mark.parametrize(
    "change",
    [
        "if on_a_tuesday(): ROCM_BLOCKLIST.append('test_exact_not')",
        "ROCM_BLOCKLIST += load('more.yaml')",
        "add_from_file(ROCM_BLOCKLIST)",
        "with lock: del ROCM_BLOCKLIST[0]",
        "def main(): ROCM_BLOCKLIST.extend(['test_exact_not'])",
        "def main(options): options.exclude.extend(SOMETHING)",
        "CUSTOM_HANDLERS['test_exact_not'] = build_first",
    ],
)
def test_a_change_that_cannot_be_read_is_warned_of_by_line(lab, tree, change):
    lab.write("pytorch/test/run_test.py", RUN_TEST + change)
    files, (warning,) = selected(tree)
    assert files == EVERYWHERE
    assert f"(line {len(RUN_TEST.splitlines()) + 1})" in warning


def test_the_trees_digest_follows_the_content_but_not_the_line_endings(lab, tree):
    def digest_of(content):
        lab.write("pytorch/test/test_a.py", content)
        return sources.tree_digest(tree, [Task("test_a.py")])

    assert digest_of(b"a\nb\n") == digest_of(b"a\r\nb\r\n") != digest_of(b"a\nc\n")
    tree.path_of("test_a.py").unlink()
    assert sources.tree_digest(tree, [Task("test_a.py")]) != digest_of(b"")


X = "test_nn.py::TestNN::test_x"
RECORDED = [
    X,
    "test_nn.py::TestNNDeviceTypeCUDA::test_y_cuda_float32",
    "test_jit.py::TestList::test_z",
    "nn/test_pooling.py::TestTwice::test_here",
    "nn/test_pooling.py::TestTwice::test_both",
    "test_ops.py::TestTwice::test_both",
]


@pytest.fixture
def source(lab, tree):
    for file, text in {
        "test_nn.py": "class TestNN(A):\n def test_x(s): ...\nclass TestNNDeviceType(A):\n def test_y(s): ...",
        "test_jit.py": "from jit.test_list import TestList",
        "jit/test_list.py": "class TestList(A):\n def test_z(s): ...",
        "nn/test_pooling.py": "class TestTwice(A):\n def test_here(s): ...\n def test_both(s): ...",
        "test_ops.py": "class TestTwice(A):\n def test_both(s): ...",
    }.items():
        lab.write(f"pytorch/test/{file}", text)
    return tree


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("test_nn", ["test_nn.py"]),
        ("pytorch/test/test_nn.py", ["test_nn.py"]),
        ("./pytorch/test/nn/test_pooling.py", ["nn/test_pooling.py"]),
        ("pytorch\\test\\nn\\test_pooling.py", ["nn/test_pooling.py"]),
        ("{tree}/test/test_nn.py::TestNN::test_x", [X]),
        ("test_nn.py TestNN.test_x", [X]),
        ("python test/test_nn.py TestNN.test_x", [X]),
        ("test_nn.py TestNN.test_x TestNNDeviceTypeCUDA.test_y_cuda_float32", RECORDED[:2]),
        ("test_nn.py test_ops.py TestTwice.test_both", ["test_nn.py", RECORDED[5]]),
        ("TestNN.test_x", [X]),
        ("TestNN::test_x", [X]),
        ("__main__.TestNN.test_x", [X]),
        ("TestNN", ["test_nn.py::TestNN"]),
        ("TestNNDeviceTypeCUDA.test_y_cuda_float32", [RECORDED[1]]),
        ("TestList.test_z", [RECORDED[2]]),
        ("TestTwice.test_here", [RECORDED[3]]),
    ],
)
def test_a_name_is_taken_as_people_have_it(source, words, expected):
    words = [word.format(tree=source.root) for word in words.split()]
    assert names.in_tree(words, source) == expected
    assert names.in_results(words, RECORDED) == expected


def test_a_functions_name_alone_is_found_among_results():
    assert names.in_results(["test_both"], RECORDED) == RECORDED[4:]


def test_paths_are_relative_to_the_working_directory_too(source, monkeypatch):
    monkeypatch.chdir(source.tests / "nn")
    assert names.in_tree(["test_pooling.py", "../test_nn.py", "../jit/"], source) == [
        "nn/test_pooling.py",
        "test_nn.py",
        "jit/test_list.py",
    ]


@pytest.mark.parametrize(
    ("word", "phrase"),
    [
        ("TestTwice.test_both", "may be in nn/test_pooling.py, test_ops.py"),
        ("TestNone.test_x", "has TestNone::test_x"),
    ],
)
def test_a_class_in_no_file_or_in_several_is_refused(source, word, phrase):
    with pytest.raises(BadInput, match=phrase):
        names.in_tree([word], source)
    with pytest.raises(BadInput, match=phrase):
        names.in_results([word], RECORDED)


def test_any_words_give_files_of_the_tree_or_an_error(source):
    chance = random.Random(0)
    pieces = [
        "test_nn",
        ".py",
        "TestNN",
        ".",
        "::",
        "test_x",
        "/",
        "\\",
        "..",
        "test",
        "[a.b]",
        " ",
    ]
    for _ in range(400):
        words = ["".join(chance.choices(pieces, k=chance.randint(0, 4))) for _ in range(2)]
        try:
            found = names.in_tree(words, source)
        except BadInput:
            continue
        assert {test.partition("::")[0] for test in found} <= set(source.files()), words
        assert names.in_tree(names.joined(words), source) == found, words


def test_pytorchs_hint_runs_that_test_alone(lab):
    lab.tests("class TestA:\n def test_x(self): pass\n def test_y(self): pass")
    ran = lab.run("--suite", "core", "pytorch/test/test_a.py", "TestA.test_x").exits(0)
    assert ran.outcomes == {"TestA::test_x": "passed"}


def test_a_folder_is_a_suite_under_the_same_rules_matrix_and_gate(lab):
    lab.write("gfxgate.toml", "[suites.ours]\nfolder = 'checks'\nshards = 2\n")
    lab.write("checks/conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2\n")
    lab.write("checks/test_a.py", "def test_two(two): assert two == 2\ndef test_known(): 1 / 0\n")
    lab.write("checks/deep/ops_test.py", "import os\ndef test_dies(): os.abort()\n" + passing("on"))
    lab.write("checks/.venv/test_not_ours.py", passing("never"))
    options = ("--venv", lab.venv, "--family", "cpu", "--suite", "ours", "--retries", "0")
    rules = lab.rules({"tests": "test_known", "action": "xfail", "suite": "ours"})
    ran = lab.gfxgate("run", *options, *rules, "--out", "out").exits(1)
    assert ran.outcomes == {
        "test_two": "passed",
        "test_known": "xfailed",
        "test_dies": "crashed",
        "test_on": "passed",
    }
    assert ran.results["test_dies"]["id"] == "deep/ops_test.py::test_dies"
    lab.gfxgate("gate", "out").exits(1)
    jobs = lab.gfxgate("matrix", "--torch", "2.10", "--family", "gfx94X", "--suite", "ours").json
    assert [(job["suite"], job["shard"]) for job in jobs["include"]] == [("ours", 1), ("ours", 2)]


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ("folder = 'nowhere'", "has no folder"),
        ("folder = 'pytorch'\nkind = 'default'", "Drop its `folder`"),
        ("folder = 'pytorch'\npackages = ['numpy 2']", "is not a package"),
    ],
)
def test_a_suite_that_cannot_be_is_refused(lab, tree, keys, phrase):
    lab.write("gfxgate.toml", f"[suites.ours]\n{keys}")
    with pytest.raises(BadInput, match=phrase):
        selected(catalog.load().suite("ours").tree, "ours")
