"""The tests that belong to a wheel.

They must come from the commit that built it: the OpInfo tables ship in the wheel, and the test
files that walk them do not.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock
import msgspec
from msgspec.structs import replace

from gfxgate import console, files, paths, versions
from gfxgate.catalog import Channel
from gfxgate.checkout import git
from gfxgate.checkout.git import Remote
from gfxgate.errors import BadInput, MachineFault, NoSource, Unreachable
from gfxgate.options import Options
from gfxgate.records import Source, Wheel, digest
from gfxgate.text import first_line, redact

COMMIT = re.compile(r"[0-9a-f]{40}")
_SCRATCH = ".tmp"
_PATHS = ".gfxgate-paths"
"""The file in a fetched checkout that lists which of the repository's paths it has."""


@dataclass(frozen=True)
class _Lookup:
    """One way to find a commit in a repository."""

    how: str
    find: Callable[[Remote], str | None]
    fallback: bool = False
    """A fallback may not find the wheel's commit, so it counts only if version.txt matches."""
    stable: bool = True
    """Whether the lookup will give the same answer tomorrow."""


def obtain(wheel: Wheel, channel: Channel, options: Options) -> Source:
    if options.pytorch_dir:
        source = _existing(Path(options.pytorch_dir))
    else:
        source = _fetched(wheel, channel, options)
    source = replace(source, exact=bool(source.commit) and source.commit == wheel.commit)
    _check_version(source, wheel, options)
    where = f"{source.commit[:12]} of {source.repository}" if source.fetched else source.path
    console.step("source", f"{where} ({source.how})")
    if source.fetched and not source.exact and not options.ref:
        console.warn(
            f"no repository has the wheel's own commit ({wheel.commit[:12] or 'unknown'}), so the "
            f"tests are inexact: {source.how}"
        )
    return source


def again(source: Source, wheel: Wheel, channel: Channel, options: Options) -> Source:
    """The same commit that a run began with, fetched again if it was pruned."""
    folder = _folder_of(source.commit)
    if not folder.is_dir():
        _fetched(wheel, channel, replace(options, ref=source.commit))
    return replace(source, path=str(folder))


@contextmanager
def in_use(source: Source) -> Iterator[None]:
    """Keep `prune` from removing a fetched checkout, also one that --pytorch-dir names."""
    folder = Path(source.path) if source.fetched else Path(source.path).resolve()
    is_ours = folder.parent == paths.sources().resolve() or os.access(f"{folder}.use.lock", os.W_OK)
    with _reading(folder) if source.fetched or is_ours else nullcontext():
        if not folder.is_dir():
            raise MachineFault(f"{source.path} was removed a moment ago. Run the command again.")
        yield


def remove_if_idle(folder: Path) -> bool:
    try:
        with closing(_lock_of(folder)) as lock, lock.write_lock(0):
            files.remove_tree(folder)
    except filelock.Timeout:
        return False
    return True


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    with closing(_lock_of(folder)) as lock, lock.read_lock():
        yield


def _lock_of(folder: Path) -> filelock.ReadWriteLock:
    """The folders of all fetches in progress share one lock, so that none leaves a file behind."""
    if folder.name.startswith(_SCRATCH):
        return filelock.ReadWriteLock(paths.fetch_lock(), is_singleton=False)
    return filelock.ReadWriteLock(f"{folder}.use.lock", is_singleton=False)


@contextmanager
def _scratch_remote(url: str) -> Iterator[Remote]:
    """A remote whose scratch folder is beside the checkouts, safe from `prune` until it goes."""
    cache = paths.sources()
    cache.mkdir(parents=True, exist_ok=True)
    with _reading(cache / _SCRATCH):
        scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=cache))
        try:
            yield Remote(str(Path(url).absolute()) if Path(url).is_dir() else url, scratch)
        finally:
            files.remove_tree(scratch)


def repositories(channel: Channel, options: Options) -> tuple[str, ...]:
    return (options.source_url,) if options.source_url else channel.repositories


def _existing(root: Path) -> Source:
    commit = git.head_of(root)
    if not commit and (root / ".git").exists():
        console.warn(f"git cannot tell which commit {root} is at, so none is recorded")
    return Source(str(root), commit=commit, how="as given")


def _fetched(wheel: Wheel, channel: Channel, options: Options) -> Source:
    urls = repositories(channel, options)
    asked = options.ref or [wheel.commit, wheel.version, channel.branch]
    memo = paths.sources() / f"{digest([asked, list(map(redact, urls))])}.json"
    cached, stable = _read_memo(memo)
    if cached and stable and _has_all_paths(Path(cached.path)):
        return cached
    try:
        source, stable = _search(list(_lookups(wheel, channel, options.ref)), urls, wheel, options)
    except Unreachable as error:
        if not cached:
            raise
        console.warn(f"{first_line(str(error))} Going on offline with the tests fetched before.")
        return cached
    files.write(memo, msgspec.json.encode((source, stable)))
    return source


def _read_memo(memo: Path) -> tuple[Source | None, bool]:
    with suppress(OSError, msgspec.DecodeError):
        source, stable = msgspec.json.decode(memo.read_bytes(), type=tuple[Source, bool])
        if _folder_of(source.commit).is_dir():
            return replace(source, path=str(_folder_of(source.commit))), stable
    return None, False


def _lookups(wheel: Wheel, channel: Channel, ref: str) -> Iterator[_Lookup]:
    branch = channel.branch.replace("{channel}", channel.name)
    if ref:
        yield _Lookup(f"--ref {ref}", lambda r: r.tip(ref), stable=bool(COMMIT.fullmatch(ref)))
        if re.fullmatch(r"[0-9a-f]{7,39}", ref):
            yield _Lookup(f"--ref {ref}", lambda r: r.expand(ref, branch))
        return
    if wheel.commit:
        yield _Lookup("the wheel's own commit", lambda r: r.tip(wheel.commit))
    if short := versions.short_commit_of(wheel.version):
        yield _Lookup("the commit in the wheel's version", lambda r: r.expand(short, branch))
    if day := versions.date_of(wheel.version):
        yield _Lookup(f"{branch} as of {day}", lambda r: r.last_on(day, branch), fallback=True)
    yield _Lookup(f"the tip of {branch}", lambda r: r.tip(branch), fallback=True, stable=False)


def _search(
    lookups: list[_Lookup], urls: tuple[str, ...], wheel: Wheel, options: Options
) -> tuple[Source, bool]:
    """Try each lookup in every repository before the next lookup."""
    console.step("source", f"looking in {', '.join(urls)}")
    mismatch = ""
    for lookup in lookups:
        failure = None
        for url in urls:
            try:
                with _scratch_remote(url) as remote:
                    if not (commit := lookup.find(remote)):
                        continue
                    strict = lookup.fallback and not options.allow_version_mismatch
                    series = _series_in(remote.read(commit, "version.txt")) if strict else ""
                    if series in ("", versions.series(wheel.version)):
                        folder = _store(remote, commit)
                        return Source(
                            str(folder), redact(url), commit, how=lookup.how
                        ), lookup.stable
                mismatch = f" {lookup.how} is torch {series}; --allow-version-mismatch takes it."
            except Unreachable as error:
                failure = failure or error
        if failure:  # A repository that did not answer may have it, so try no fallback.
            raise failure
    raise NoSource(
        redact(f"found no tests for torch {wheel.version} in {', '.join(urls)}. ")
        + f"Tried: {'; '.join(lookup.how for lookup in lookups)}.{mismatch} "
        "Name them with --ref, --source-url or --pytorch-dir."
    )


def _store(remote: Remote, commit: str) -> Path:
    """Put a commit's files in the cache. The rename is atomic, so runs need no lock to share it."""
    folder = _folder_of(commit)
    if not _has_all_paths(folder):
        remote.check_out(commit)
        files.remove_tree(remote.folder / ".git")  # Its config may hold credentials.
        remote.folder.chmod(0o755)
        _move_what_is_missing(remote.folder, folder)
        files.write(folder / _PATHS, git.SPARSE)
    return folder


def _has_all_paths(folder: Path) -> bool:
    """Whether a checkout is there, and was fetched with today's list of paths."""
    return (folder / _PATHS).is_file() and files.read_text(folder / _PATHS) == git.SPARSE


def _move_what_is_missing(source: Path, target: Path) -> None:
    """What `target` has already stays in place, since another run may be using it."""
    if not os.path.lexists(target):
        try:
            source.rename(target)
        except OSError:
            if not os.path.lexists(target):
                raise
    elif source.is_dir() and not source.is_symlink():
        for entry in list(source.iterdir()):
            _move_what_is_missing(entry, target / entry.name)


def _folder_of(commit: str) -> Path:
    # Short, since PyTorch's longest test path leaves little of Windows' 260 characters.
    return paths.checkout(commit)


def _series_in(text: str) -> str:
    found = versions.SERIES.search(text)
    return found[0] if found else ""


def _check_version(source: Source, wheel: Wheel, options: Options) -> None:
    path = source.tree.version_file
    of_tests = _series_in(files.read_text(path)) if path.is_file() else ""
    of_wheel = versions.series(wheel.version)
    if not of_tests:
        console.warn(f"{path} gives no version, so the tests may not belong to torch {of_wheel}")
    elif of_tests != of_wheel:
        problem = (
            f"the wheel is torch {of_wheel}, but the tests in {source.path} are for {of_tests}"
        )
        advice = "Use matching ones, or give --allow-version-mismatch."
        if options.allow_version_mismatch:
            console.warn(problem)
        elif options.dry_run:
            console.warn(f"{problem}, which a run would refuse. {advice}")
        else:
            raise BadInput(f"{problem}. {advice}")
