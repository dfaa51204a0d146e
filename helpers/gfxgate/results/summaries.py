"""A run without its results, as grouping needs it and the history keeps it; and times in UTC."""

from datetime import datetime, timedelta, timezone

import msgspec

from gfxgate.errors import StopKind
from gfxgate.records import Cell, Host, Record, Run, Verdict, Wheel, digest
from gfxgate.results.verdict import executed


class Summary(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A run, or one run folder of a shard. This shape is stored: add fields only with defaults."""

    digest: str
    """The run's key in the history file."""
    cell: Cell
    started: str
    finished: str
    seconds: float
    verdict: Verdict
    reason: str
    counts: dict[str, int]
    stop: StopKind | None = None
    complete: bool = False
    """Nothing ended it early, and every test that was asked for has an outcome."""
    wheel: Wheel | None = None
    selection: str = ""
    """A digest of which tests were asked for. Empty unless the run was narrowed."""
    suite_options: str = ""
    """A digest of the options that define the whole suite."""
    whole_files: bool = False
    """A test that is missing from a file that was collected does not exist."""
    tests_commit: str = ""
    """The commit of the tests and the digest of their content."""
    plan: str = ""
    shard: int = 1
    num_shards: int = 1
    runners: tuple[str, ...] = ()
    job_url: str = ""
    hardware: str = ""
    """A description that is equal for runs whose times can be compared."""
    targets: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    attempts: tuple[str, ...] = ()
    """The digests of the attempts that a run consists of."""
    starts: tuple[str, ...] = ()
    """When each of them started."""

    @classmethod
    def of(cls, run: Run, key: str) -> "Summary":
        gpus = [*run.gpus, *(gpu for host in run.hosts for gpu in host.gpus)]
        models = {gpu.name for gpu in gpus} | {host.cpu for host in run.hosts if host.cpu}
        workers = [f"{run.options.workers} workers"] if run.options.workers > 1 else []
        source = run.source.commit if run.source else "", run.plan.tree_digest if run.plan else ""
        return cls(
            digest=key,
            cell=run.cell,
            started=in_utc(run.started),
            finished=run.finished,
            seconds=run.seconds,
            verdict=run.verdict,
            reason=run.reason,
            counts={outcome: number for outcome, number in run.counts.items() if number},
            stop=run.stop.kind if run.stop else None,
            complete=not run.cut_short,
            wheel=run.wheel,
            selection=digest(run.selection.filters) if run.selection.narrowed else "",
            suite_options=digest(run.selection.suite),
            whole_files=run.selection.all_ruled_tests and not run.gaps,
            tests_commit=" ".join(filter(None, source)),
            plan=run.plan.digest if run.plan else "",
            shard=run.options.shard,
            num_shards=run.options.num_shards,
            runners=tuple(dict.fromkeys(filter(None, map(runner_of, run.hosts)))),
            job_url=next((host.job_url for host in run.hosts if host.job_url), ""),
            hardware=", ".join([*sorted(models), *workers]),
            targets=tuple(sorted({gpu.target for gpu in gpus})),
            faults=run.faults,
        )

    @property
    def version(self) -> str:
        return self.wheel.version if self.wheel else ""

    @property
    def narrowed(self) -> bool:
        return bool(self.selection)

    @property
    def executed(self) -> int:
        return executed(self.counts)

    @property
    def build(self) -> bytes:
        """A key that is equal for runs that tested the same wheel with the same tests."""
        return msgspec.json.encode((self.wheel, self.tests_commit))


def runner_of(host: Host) -> str:
    """A job in a container has a new host name each time, so the CI engine's name comes first."""
    return host.runner or host.name


def in_utc(time: str) -> str:
    """An ISO 8601 time in the one form that sorts as text. Empty if it is not a time."""
    try:
        moment = datetime.fromisoformat(time.replace("Z", "+00:00"))
        return _written(moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc))
    except (ValueError, OverflowError):
        return ""


def day_of(time: str) -> str:
    return time.partition("T")[0]


def days_ago(days: int) -> str:
    return _written(datetime.now(timezone.utc) - timedelta(days))


def _written(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat(timespec="milliseconds")
