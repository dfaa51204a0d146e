"""The error for a matrix that is too large, which says how to divide it."""

from collections import Counter
from collections.abc import Sequence

from gfxgate.matrix.jobs import Job
from gfxgate.text import count

GITHUB_LIMIT = 256
# Each filter and its field of Job. --suite comes last: one gate should see all suites of a wheel.
_AXES = {
    "--torch": "channel",
    "--os": "os",
    "--python": "python",
    "--family": "family",
    "--suite": "suite",
}


def too_large(jobs: Sequence[Job], most: int) -> str:
    """The error, with the fewest matrices that fit and that differ in one filter."""
    total = sum(job.num_shards for job in jobs)
    engine = "GitHub's" if most == GITHUB_LIMIT else "the"
    problem = f"the matrix has {total:,} jobs, over {engine} limit of {most:,}."
    divisions = [parts for flag in _AXES if (parts := _divided(jobs, flag, most))]
    if not divisions:
        return (
            f"{problem} No one filter can divide it. Make a matrix for each --torch and --family, "
            "or lower --num-shards."
        )
    lines = "".join(f"\n  {part}" for part in min(divisions, key=len))
    return f"{problem} Divide it into one matrix for each of these:{lines}"


def _divided(jobs: Sequence[Job], flag: str, most: int) -> list[str]:
    """The values of a filter in groups of at most `most` jobs, or none if one has more."""
    sizes: Counter[str] = Counter()
    for job in jobs:
        sizes[getattr(job, _AXES[flag])] += job.num_shards
    if max(sizes.values()) > most:
        return []
    groups: list[dict[str, int]] = [{}]
    for value, size in sizes.items():
        if sum(groups[-1].values()) + size > most:
            groups.append({})
        groups[-1][value] = size
    return [f"{flag} {' '.join(group)} ({count(sum(group.values()), 'job')})" for group in groups]
