"""A property test draws the same inputs in every run. .ci/run runs this with --repeat 2."""

import os
from pathlib import Path

from hypothesis import given, strategies
from torch.testing._internal.common_utils import TestCase, run_tests


class TestGiven(TestCase):
    def test_draws_what_the_first_run_drew(self):
        drawn = []

        @given(strategies.integers())
        def draw(number):
            drawn.append(number)

        draw()
        first = Path(os.environ["FIRST_DRAW"])
        if not first.exists():
            first.write_text(str(drawn))
        assert len(drawn) == 50  # As many as in PyTorch's CI.
        assert str(drawn) == first.read_text()


if __name__ == "__main__":
    run_tests()
