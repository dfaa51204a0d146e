"""The parity report in ROCm's CSV columns, keeping what people typed into the last one."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gfxgate import files, ids
from gfxgate.errors import BadInput
from gfxgate.results.parity import OTHER, Half, Parity, Row

KEY = ("test_file", "test_class", "test_name", "test_config")
NOTES = ("skip_reason", "assignee", "comments")
_OF_EACH_SIDE = ("status", "message", "running_time", "shard")
COLUMNS = (
    *KEY,
    *NOTES,
    *(f"{column}_{side}" for side in ("rocm", "cuda") for column in _OF_EACH_SIDE),
    "abs_time_diff",
    "relative_time_diff",
    "existed_last_week",
)
_FORMULA = r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]"
Notes = Mapping[tuple[str, ...], Mapping[str, str]]


def write(path: Path, parity: Parity, earlier: Notes | None) -> None:
    """One row for each gap, and one for each other test that somebody has made a note on."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    noted = {
        key for key, notes in (earlier or {}).items() if notes["assignee"] or notes["comments"]
    }
    rows = [row for row in parity.rows if row.is_gap or row.key in noted]
    for file, owner, name, config in sorted(noted - {row.key for row in rows}):
        rows.append(Row(file, owner, name, config, Half("MISSED"), Half("MISSED")))
    writer.writerows([_defused(cell) for cell in _cells(row, earlier)] for row in rows)
    files.write(path, text.getvalue())


def _cells(row: Row, earlier: Notes | None) -> Iterator[str]:
    notes = (earlier or {}).get(row.key, dict.fromkeys(NOTES, ""))
    yield from row.key
    yield notes["skip_reason"] if notes["skip_reason"] not in ("", OTHER) else row.category
    yield from (notes["assignee"], notes["comments"])
    for half in (row.rocm, row.cuda):
        yield from (half.status, half.message, f"{half.seconds:.3f}", half.shard)
    both_passed = row.rocm.status == row.cuda.status == "PASSED" and row.cuda.seconds
    apart = abs(row.rocm.seconds - row.cuda.seconds)
    yield from (
        (f"{apart:.3f}", f"{100 * apart / row.cuda.seconds:.1f}") if both_passed else ("", "")
    )
    yield "" if earlier is None else "yes" if row.key in earlier else "no"


def _defused(cell: str) -> str:
    return f"'{cell}" if re.match(_FORMULA, cell) else cell


def read_notes(paths: Iterable[Path]) -> Notes:
    """Where several files, or several rows, have a note on one test, the later one counts."""
    found: dict[tuple[str, ...], dict[str, str]] = {}
    for row in (row for path in paths for row in _rows(path)):
        cells = {
            name: re.sub(f"^'(?={_FORMULA})", "", row.get(name, "")).strip() for name in KEY + NOTES
        }
        module = ids.module_of(cells["test_file"])
        key = module, cells["test_class"], cells["test_name"], cells["test_config"] or "default"
        if cells["test_name"]:
            earlier = found.get(key, {})
            found[key] = {name: cells[name] or earlier.get(name, "") for name in NOTES}
    return found


def _rows(path: Path) -> list[dict[str, str]]:
    """The header is looked for, so its delimiter is known and a title may stand above it."""
    lines = files.read_text(path, 512).replace("\0", "").split("\n")
    csv.field_size_limit(1 << 30)
    for start, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if set(KEY[:3]) <= set(header):
                body = io.StringIO("\n".join(lines[start + 1 :]))
                return list(
                    csv.DictReader(
                        body, header, delimiter=delimiter, skipinitialspace=True, restval=""
                    )
                )
    raise BadInput(f"{path} has no header with {', '.join(KEY[:3])}. Is it a parity CSV?")
