"""Results and Jobs as CSV. An empty cell was not measured."""

import csv
import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kueuebench.api.figures import FIGURES
from kueuebench.api.record import RunRecord
from kueuebench.report import text

_LEAD = ["scenario", "variant", "count", "class", "repeats", "partial", "overlapped", "valid"]
_FIGURES = [figure for name, figure in FIGURES.items() if name.endswith(figure.unit)]


def _rows(record: RunRecord) -> Iterator[list[str | int | None]]:
    invalid = {check.scenario for check in record.checks if check.kind == "Validity" and check.outcome == "Failed"}
    for result in record.results:
        overlapped = result.control_plane and result.control_plane.overlapped
        marks = [str(bool(mark)).lower() for mark in (result.partial, overlapped, result.scenario not in invalid)]
        key = [text.cell(result.scenario), text.cell(result.variant)]
        yield [*key, result.count, "", result.repeats, *marks, *(figure.read(result) for figure in _FIGURES)]
        for entry in result.classes or []:
            figures = (figure.read(entry) for figure in _FIGURES)
            yield [*key, result.count, text.cell(entry.name), result.repeats, *marks, *figures]


def results(record: RunRecord) -> bytes:
    sheet = io.StringIO()
    csv.writer(sheet).writerows([[*_LEAD, *(figure.name for figure in _FIGURES)], *_rows(record)])
    return sheet.getvalue().encode()


def _format_map(entries: list[tuple[str, int]] | None) -> str | None:
    return None if entries is None else " ".join(f"{key}={value}" for key, value in entries)


def jobs(table: pa.Table) -> bytes:
    for position, field in enumerate(table.schema):
        if pa.types.is_map(field.type):
            texts = pa.array(map(_format_map, table[position].to_pylist()), pa.string())
            table = table.set_column(position, field.name, texts)
    for position, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            column = pc.replace_substring_regex(table[position], pattern=text.UNPRINTABLE, replacement="\ufffd")
            column = pc.replace_substring_regex(column, pattern=text.FORMULA_START, replacement=r"'\1")
            table = table.set_column(position, field, column)
    sheet = io.BytesIO()
    pyarrow.csv.write_csv(table, sheet)
    return sheet.getvalue()
