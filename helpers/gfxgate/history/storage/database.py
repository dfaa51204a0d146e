"""The history file: its schema, and opening it for one transaction."""

import re
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from gfxgate.errors import BadInput, GfxgateError, MachineFault
from gfxgate.records import Cell

APPLICATION_ID = int.from_bytes(b"gfxg", "big")
WAIT_FOR_READERS, WAIT_FOR_WRITERS = 60, 900
Database = sqlite3.Connection

# `attempts` is what was added. `runs` is derived from it, so the order of adding has no effect.
_SCHEMA = f"""
CREATE TABLE cells (
    id INTEGER PRIMARY KEY,
    channel TEXT NOT NULL, family TEXT NOT NULL, os TEXT NOT NULL,
    python TEXT NOT NULL, suite TEXT NOT NULL,
    UNIQUE (channel, family, os, python, suite)
);
CREATE TABLE tests (
    suite TEXT NOT NULL, slot INTEGER NOT NULL, id TEXT NOT NULL, variant TEXT NOT NULL,
    UNIQUE (id, variant, suite), UNIQUE (suite, slot)
);
CREATE TABLE attempts (
    digest TEXT PRIMARY KEY, cell INTEGER NOT NULL, summary TEXT NOT NULL, link TEXT NOT NULL
);
CREATE INDEX attempts_of_cell ON attempts (cell);
CREATE TABLE runs (
    digest TEXT PRIMARY KEY, cell INTEGER NOT NULL, started TEXT NOT NULL, summary TEXT NOT NULL
);
CREATE INDEX runs_of_cell ON runs (cell, started);
CREATE TABLE data (
    digest TEXT NOT NULL, part TEXT NOT NULL, content BLOB NOT NULL, UNIQUE (digest, part)
);
CREATE TABLE expected (
    cell INTEGER NOT NULL, narrowed INTEGER NOT NULL, started TEXT NOT NULL, tests INTEGER NOT NULL,
    PRIMARY KEY (cell, narrowed, started)
);
PRAGMA application_id = {APPLICATION_ID}
"""
# Step n brings a file from version n to the next. Add a step; never change one.
_MIGRATIONS = (
    _SCHEMA,
    "CREATE TABLE carried (cell INTEGER PRIMARY KEY, content BLOB NOT NULL)",
)
VERSION = len(_MIGRATIONS)


@contextmanager
def reading(path: Path) -> Iterator[Database]:
    if not path.exists():
        raise BadInput(
            f"there is no history at {path}. Name it with --history, "
            "or start one with `gfxgate history add RUN`."
        )
    # Not mode=ro, which cannot roll back what a killed writer left.
    with _connected(path, "rw") as database:
        database.execute("PRAGMA query_only = ON")
        database.execute("BEGIN")
        if _is_empty(database):
            raise BadInput(f"{path} is empty. Fetch it again, or run `gfxgate history add RUN`.")
        if _checked_version(database, path) == VERSION:
            yield database
            return
        # Reading never changes a file, so an old one is brought up to date in memory.
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            database.backup(copy)
            _migrate(copy, _checked_version(copy, path))
            yield copy


@contextmanager
def writing(path: Path) -> Iterator[Database]:
    """Either all that the block writes is kept, or none of it. A missing file is made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _connected(path, "rwc") as database:
        # With a large cache the file is not touched, and readers not locked out, until COMMIT.
        database.execute("PRAGMA cache_size = -262144")
        _become_the_writer(database)
        version = _checked_version(database, path) if path.stat().st_size else 0
        _check_pages(database, path)
        _migrate(database, version)
        yield database
        database.execute("COMMIT")


def holds_nothing(path: Path) -> bool:
    """Whether the file is missing, or is all that a killed first `add` left."""
    if not path.exists():
        return True
    with _connected(path, "rw") as database:
        return _is_empty(database)


def check(path: Path) -> None:
    """Raise BadInput unless the file is a sound history that this version can use."""
    with reading(path) as database:
        _check_pages(database, path)


def compact(path: Path) -> None:
    """Give the space of deleted rows back to the disk."""
    with _connected(path, "rw") as database:
        database.execute("VACUUM")


def cell_id(database: Database, cell: Cell) -> int:
    """The id of the cell's row, which is made if there is none."""
    fields = msgspec.structs.astuple(cell)
    database.execute("INSERT OR IGNORE INTO cells VALUES (NULL, ?, ?, ?, ?, ?)", fields)
    query = "SELECT id FROM cells WHERE (channel, family, os, python, suite) = (?, ?, ?, ?, ?)"
    return int(database.execute(query, fields).fetchone()[0])


def put(database: Database, digest: str, part: str, content: bytes, *, fast: bool = False) -> None:
    """Store a part of a run's data. `fast` skips compression, but keeps zlib's checksum."""
    packed = zlib.compress(content, 0 if fast else 3)
    database.execute("INSERT OR REPLACE INTO data VALUES (?, ?, ?)", (digest, part, packed))


def get(database: Database, digest: str, part: str) -> bytes:
    query = "SELECT content FROM data WHERE digest = ? AND part = ?"
    if row := database.execute(query, (digest, part)).fetchone():
        return zlib.decompress(row[0])
    raise sqlite3.DatabaseError(f"the {part} of a run are missing")


@contextmanager
def _connected(path: Path, mode: str) -> Iterator[Database]:
    if path.is_dir():
        raise BadInput(f"{path} is a folder. --history names a file, such as history.sqlite.")
    # A Windows share is a host in a URI, which SQLite takes only as part of the path.
    address = re.sub("^file://(?!/)", "file:////", f"{path.absolute().as_uri()}?mode={mode}")
    try:
        with closing(
            sqlite3.connect(address, WAIT_FOR_READERS, isolation_level=None, uri=True)
        ) as database:
            yield database
    except (sqlite3.DatabaseError, zlib.error, msgspec.DecodeError) as error:
        raise _explained(path, error) from None


def _become_the_writer(database: Database) -> None:
    """Wait for other writers in short steps, since Ctrl-C does not end a wait inside SQLite."""
    deadline = time.monotonic() + WAIT_FOR_WRITERS
    database.execute("PRAGMA busy_timeout = 250")
    while not database.in_transaction:
        try:
            database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
    database.execute(f"PRAGMA busy_timeout = {1000 * WAIT_FOR_READERS}")


def _is_empty(database: Database) -> bool:
    return not database.execute("PRAGMA page_count").fetchone()[0]


def _migrate(database: Database, version: int) -> None:
    for reached, step in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in (*step.split(";"), f"PRAGMA user_version = {reached}"):
            database.execute(statement)


def _checked_version(database: Database, path: Path) -> int:
    (application,) = database.execute("PRAGMA application_id").fetchone()
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if application != APPLICATION_ID or version < 1:
        raise BadInput(f"{path} is not a gfxgate history, and was left alone. Check the path.")
    if version > VERSION:
        raise BadInput(
            f"{path} has schema version {version}, which needs a newer gfxgate, "
            "and was left alone. Upgrade."
        )
    return int(version)


def _check_pages(database: Database, path: Path) -> None:
    (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise _damaged(path, finding.rpartition("\n")[2])


def _explained(path: Path, error: Exception) -> GfxgateError:
    # Python 3.10 does not give SQLite's error code, only its fixed message.
    message = str(error)
    if "locked" in message:
        return MachineFault(f"{path} is locked by another program. Try again when that has ended.")
    if any(sign in message for sign in ("disk is full", "I/O", "readonly", "unable to open")):
        return MachineFault(f"{path}: {message}. Check the disk's free space and your rights.")
    return _damaged(path, message)


def _damaged(path: Path, finding: str) -> BadInput:
    return BadInput(
        f"{path} is damaged or is not a history ({finding}), and was left alone. Restore a copy, "
        "or move it away and add the run folders again."
    )
