"""Names the nodes of a series after its files, sheets or folders, where each of those holds one node."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import as_name
from data_pipelines.tables.table import TEXT, Table
from data_pipelines.tables.times import as_numbers, read_times

_DATE_IN_NAME = r"[-_ ](19|20)\d\d[-_](0[1-9]|1[0-2])([-_][0-3]\d)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_PERIOD = re.compile(rf"(?i)(((19|20)\d\d([-_]?\d\d){{0,2}}|(week|kw|q|month|sheet)[-_ ]?\d\d?|{_MONTH})[-_ ]?){{1,3}}")


def has_node_files(table: Table, times: list[str], format: TableFormat) -> bool:
    """Files with the same headings that cover the same ``times`` with other values are each a node's."""
    if format.node_from_file is not None or not table.parts:
        return bool(format.node_from_file)
    if len(table.others(*times)) > sum(len(part.others()) - len(times) for part in table.parts) / 1.3:
        return False
    codes, distinct = read_times(table, times, replace(format, timezone=None))
    own = ~pd.DataFrame(dict(enumerate([codes, *map(table.columns.get, table.others(*times))]))).duplicated().to_numpy()
    spans = pd.Series(codes[own]).groupby(_file_of_row(table)[own]).agg(["min", "max"])
    return (spans["max"] - spans["min"] + 1).sum() > 1.2 * len(distinct)


def with_file_names(table: Table, times: list[str], format: TableFormat, known: Collection[str] = ()) -> Table:
    """Adds the column ``node``: a file's name without a date at the end, its sheet, or its folder.

    Of those, the one counts that gives the ``known`` nodes, or else under which no node's files cover the same times.
    Where it takes two to tell the files apart, they are joined, as in ``north/pump``.
    """
    paths = [file.path for file in table.files if file.path is not None]
    if len(paths) < len(table.files):
        raise DataError(f"{table.name} has no file name to take a node's name from. Add a column named node.")
    stems = [Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name)).stem for path in paths]
    files = [re.sub(_DATE_IN_NAME, "", stem) for stem in stems]
    sheets = [part.sheet or file for part, file in zip(table.files, files, strict=True)]
    folders = [path.absolute().parent.name for path in paths]
    repeats = len(set(stems)) < len(stems)
    single = [sheets, files, folders] if len(set(paths)) < len(paths) else [folders, files, sheets]
    single = sorted(single, key=_are_periods) if repeats else [files, sheets, folders]
    pairs = (pair for pair in ((files, sheets), (folders, files), (folders, sheets)) if pair[0] != pair[1])
    paired = [list(map("/".join, zip(*pair, strict=True))) for pair in pairs if not any(map(_are_periods, pair))]
    choices = [pd.Series(map(as_name, names), dtype=TEXT) for names in single + paired]
    names, file = max(choices, key=lambda names: len(set(names).intersection(known))), _file_of_row(table)
    if repeats and times and set(names).isdisjoint(known):
        with suppress(DataError):  # Reading the series reports it.
            codes, distinct = read_times(table, times, replace(format, timezone=None))
            spans = pd.Series(as_numbers(distinct)[codes]).groupby(file).agg(first="min", last="max")
            names = next((each for each in choices if not _overlap(spans.assign(name=each))), names)
    return table.replaced([], node=names.take(file).reset_index(drop=True))


def _file_of_row(table: Table) -> np.ndarray:
    return np.repeat(np.arange(len(table.files)), list(map(len, table.files)))


def _are_periods(names: list[str]) -> bool:
    return all(map(_PERIOD.fullmatch, names))


def _overlap(spans: pd.DataFrame) -> bool:
    """Whether a node has two files that share half of their times. Exports often share a few at their ends."""
    rows = spans.sort_values("first")
    before = rows.groupby("name").shift()
    shared = np.minimum(rows["last"], before["last"]) - rows["first"]
    shorter = np.minimum(rows["last"] - rows["first"], before["last"] - before["first"])
    return bool((shared >= shorter / 2).any())
