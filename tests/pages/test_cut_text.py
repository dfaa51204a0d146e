"""What is cut from a test's output or error is counted truly, and is whole in the log."""

import random
import re

from gfxgate.text import characters_cut, clip

MARK = re.compile(r"\n\[[\d,]+ characters cut\]\n")


def length_before_cutting(text):
    return len(MARK.sub("", text)) + characters_cut(text)


def test_cutting_again_keeps_the_count_true():
    chance = random.Random(0)
    for _ in range(500):
        text = whole = "x" * chance.randrange(3000)
        for _ in range(4):
            text = clip(text, chance.randrange(1, 2000))
            assert length_before_cutting(text) == len(whole)


def test_long_output_and_a_long_error_are_whole_in_the_log(lab):
    lines = [f"línea {n} " + "é" * 200 for n in range(300)]
    lab.write("lines.txt", "\n".join(lines))
    lab.tests("""
        TEXT = (DESK / "lines.txt").read_text("utf-8")
        def test_prints():
            print(TEXT)
            assert False
        def test_raises(): raise RuntimeError(TEXT.upper())
    """)
    ran, text = lab.run("--retries", "0").exits(1), "\n".join(lines)
    printed, raised = (ran.results[name]["attempts"][0] for name in ("test_prints", "test_raises"))
    assert length_before_cutting(printed["output"]) == len(text)
    assert length_before_cutting(raised["message"]) == len(f"RuntimeError: {text}")
    assert "output" not in raised
    assert text in ran.read(f"logs/{printed['worker']}.log")
    assert text.upper() in ran.read(f"logs/{raised['worker']}.log")
