"""Nodes that are named by several columns, such as a store and an item. Their names read ``north/tea``."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
import pandas as pd

from data_pipelines.errors import quote
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import TEXT, Table

_PART = re.compile(r"(?:\\.|[^/\\])+")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def with_node_column(table: Table, format: TableFormat, nodes: Sequence[str] = ()) -> Table:
    """Puts one column ``node`` in the place of the several that ``format`` lists.

    A table that has only some of them, such as a row for each store, has its rows repeated for all the ``nodes``
    that they fit. One that has none is returned as it is.
    """
    if len(headings := format.node_columns) < 2:
        return table
    found = [table.find([heading]) for heading in headings]
    columns = [name for name in found if name]
    if len(columns) == len(headings):
        return table.replaced(columns, node=joined_names(table, columns))
    if not columns or not len(nodes) or not len(table):
        return table
    given = joined_names(table, columns)
    parts = zip(nodes, map(_PART.findall, nodes), strict=True)
    keys = {node: "/".join(x for x, name in zip(each, found, strict=False) if name) for node, each in parts}
    pairs = given.rename("key").reset_index().merge(pd.DataFrame({"node": keys.keys(), "key": keys.values()}))
    if pairs.empty:
        raise table.error(0, f"no node has {quote(given[0])} as its {' and '.join(columns)}, nor that of another row.")
    return table.take(pairs["index"].to_numpy(), table.columns).replaced(columns, node=pairs["node"].astype(TEXT))


def with_end_columns(table: Table, format: TableFormat) -> Table:
    """The same for a list of edges, whose columns such as ``source_store`` and ``source_item`` become ``source``."""
    for end, words in {"source": ("source", "src", "from"), "target": ("target", "dst", "to")}.items():
        found = [table.find(x for w in words for x in (f"{w}_{key}", f"{key}_{w}")) for key in format.node_columns]
        if len(columns := [name for name in found if name]) == len(found) > 1:
            table = table.replaced(columns, **{end: joined_names(table, columns)})
    return table


def holds_integers(table: Table, column: str) -> bool:
    """Whether its names are integers: by their type in a DataFrame, and by their spelling in a file of text."""
    if table.columns[column].dtype == TEXT and table.separator is None and table.sheet is None:
        return False
    return all(map(_INTEGER.fullmatch, table.names(column)[1]))


def node_parts(nodes: Sequence[str], columns: Mapping[str, bool]) -> pd.DataFrame:
    """The ``columns`` that made the names of ``nodes``. Each comes with what ``holds_integers`` said of it."""
    rows = [[re.sub(r"\\(.)", r"\1", part) for part in _PART.findall(node)] for node in nodes]
    parts = pd.DataFrame(rows).reindex(columns=range(len(columns))).set_axis(list(columns), axis=1)
    whole = [name for name in columns if columns[name] and all(_INTEGER.fullmatch(str(x)) for x in parts[name])]
    return parts.astype(dict.fromkeys(whole, np.int64))


def joined_names(table: Table, columns: Sequence[str]) -> pd.Series:
    """A slash within a part is escaped, so that ``a/b`` with ``c`` is another node than ``a`` with ``b/c``."""
    parts = []
    for codes, names in map(table.names, columns):
        parts.append(pd.Series(pd.array([re.sub(r"([/\\])", r"\\\1", name) for name in names], TEXT)[codes]))
    return reduce(lambda left, right: left + "/" + right, parts)
