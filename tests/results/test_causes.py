"""Which failures are taken for the same failure."""

import random
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from gfxgate.results import tracebacks
from gfxgate.results.causes import cause_of, error_of
from recorded import NOT_CLOSE, raised, result

CHAINED = "\n\nThe above exception was the direct cause of the following exception:\n\n"


def test_a_generic_message_is_told_apart_by_its_line_and_its_values():
    failures = [
        raised("test_conv_float32", function="test_conv"),
        raised("test_conv_float16", function="test_conv", root="C:\\other\\test", line=99),
        raised("test_conv_bfloat16", NOT_CLOSE.replace("0.25", "nan"), function="test_conv"),
        raised("test_conv_double", function="test_conv", source="self.assertEqual(grad, ref)"),
        raised("test_norm"),
    ]
    assert [cause_of(one).removeprefix(NOT_CLOSE.partition("\n")[0]) for one in failures] == [
        " (in test_a.py:test_conv: self.assertEqual(out, ref))",
        " (in test_a.py:test_conv: self.assertEqual(out, ref))",
        " (NaN in test_a.py:test_conv: self.assertEqual(out, ref))",
        " (in test_a.py:test_conv: self.assertEqual(grad, ref))",
        " (in test_a.py:test_norm: self.assertEqual(out, ref))",
    ]


@pytest.mark.parametrize(
    "message",
    [
        "RuntimeError: HIP error: invalid device function",
        "AssertionError: Torch not compiled with CUDA enabled",
        "the process died of an abort (SIGABRT): what(): no kernel image",
    ],
)
def test_a_specific_message_is_one_cause_wherever_it_is_raised(message):
    assert {cause_of(raised(name, message)) for name in ("test_x", "test_y")} == {message}


def test_the_error_inside_pytorchs_wrappers_is_the_cause():
    plain = raised("test_ref")
    inner = plain.attempts[0].detail
    sample = "Exception: Caused by sample input at index 3: SampleInput(input=Tensor[size=(2,)])"
    child = f"RuntimeError: Process 1 exited with error code 10 and exception:\n{inner}"
    for wrapped in (
        result("test_ref", "failed", sample, detail=inner + CHAINED + sample),
        result("test_ref", "failed", child, detail=child),
    ):
        assert error_of(wrapped)[0] == NOT_CLOSE
        assert cause_of(wrapped) == cause_of(plain)


def test_a_crash_is_placed_by_the_thread_that_crashed():
    def thread(title, function):
        return f'{title} 0x7f (most recent call first):\n  File "/t/test_a.py", line 1 in {function}\n\n'

    stacks = thread("Current thread", "test_dies") + thread("Thread", "bystander")
    died = "the process died of a segmentation fault (SIGSEGV)"
    assert cause_of(result("test_dies", "crashed", died, detail=stacks)) == (
        f"{died} (in test_a.py:test_dies)"
    )


@pytest.mark.parametrize("style", ["native", "auto", "short"])
def test_each_of_pytests_traceback_styles_gives_the_same_cause(tmp_path, style):
    (tmp_path / "test_a.py").write_text(
        "import unittest\n"
        "def check(n):\n    unittest.TestCase().assertTrue(n)\n"
        "def test_x():\n    check(0)\n"
    )
    command = [sys.executable, "-m", "pytest", f"--tb={style}", "--junitxml=out.xml"]
    subprocess.run(
        [*command, "--disable-plugin-autoload"], cwd=tmp_path, capture_output=True, check=False
    )
    failure = ElementTree.parse(tmp_path / "out.xml").find(".//failure")
    assert cause_of(result("test_x", "failed", failure.get("message"), detail=failure.text)) == (
        "AssertionError: # is not true (in test_a.py:check: unittest.TestCase().assertTrue(n))"
    )


def test_any_cut_of_a_traceback_has_a_cause():
    chance, inner = random.Random(0), raised("test_ref").attempts[0].detail
    whole = f"Process 1 exited with error code 10 and exception:\n{inner}{CHAINED}Caused by sample input at index 1"
    for _ in range(500):
        message, detail = (
            whole[slice(*sorted(chance.choices(range(len(whole)), k=2)))] for _ in "ab"
        )
        failure = result(
            "test_ref", "failed", whole[:60] * chance.randrange(2) + message, detail=detail
        )
        assert cause_of(failure).isprintable()
        text = tracebacks.text_of(failure.attempts[0])
        assert all(line.strip() in text for line in failure.message.splitlines())
