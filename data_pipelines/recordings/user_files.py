"""``dataset=recordings``: a user's tables of readings, edges and labels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, and_more, did_you_mean, listed, quote
from data_pipelines.graphs.quantities import wants_quantities
from data_pipelines.graphs.splits import strata
from data_pipelines.graphs.table_labels import LABEL_HEADINGS, MissingLabels, as_list, label_columns, labels_of_graphs
from data_pipelines.graphs.user_files import Names, stated_places
from data_pipelines.recordings.collection import Recordings
from data_pipelines.recordings.edges_table import with_edges, with_shared_edges
from data_pipelines.recordings.labelled import Listed, TrainedOnRecordings, recordings_like
from data_pipelines.recordings.series_table import RECORDING_HEADINGS, SeriesTable, read_series_table
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold, plain_spelling
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table

LIKE_GROUPS = ("subject", "subject_id", "patient", "patient_id", "participant", "participant_id")


def read_recordings(
    *,
    series: Names,
    edges: Names = None,
    labels: Names,
    directed: bool,
    format: TableFormat,
    label: Names = None,
    group: str | None = None,
    features: Names = None,
    missing_labels: MissingLabels = None,
    missing_values: list[float] | None = None,
    regression: bool | None = None,
    start: TrainedOnRecordings | None = None,
) -> Listed:
    """The recordings that have a label, in the order of their names. From Python, DataFrames take the place of files.

    Args:
        series: ``recording,time,node,value[,…]``, as ``read_series_table`` takes it.
        edges: ``[recording,]source,target[,weight]``, or a square matrix; None for no edges.
        labels: ``recording,label[,group][,split]``.
        directed: Whether an edge carries messages from source to target only.
        format: The user's options. Its ``header_line`` is the series' alone.
        label: The headings of the labels; None looks for ``label``, ``class`` or the only other column.
        group: The heading of the groups; None looks for ``group``.
        features: The columns of readings; None for all.
        missing_labels: The texts that mean no label, beside an empty cell; None for the usual ones, such as NA.
        missing_values: The numbers that mean no reading.
        regression: Whether the labels are quantities; None leaves it to ``start``, or else to their values.
        start: The model that training starts from, whose variables are read.
    """
    if series is None or labels is None:
        raise DataError("dataset=recordings needs the tables dataset.series=<file> and dataset.labels=<file>.")
    known = [*RECORDING_HEADINGS, *LABEL_HEADINGS, *as_list(label)]
    table = read_table(labels, replace(format, header_line=None), "labels", known)
    if (key := table.find(RECORDING_HEADINGS)) is None or not len(table):
        raise DataError(f"{table.name} needs the headings recording and label, and a row for each recording.")
    grouped, stated = table.require(group, "group") if group else table.find(["group"]), table.find(["split"])
    columns = _label_columns(table, label, key, grouped, stated)
    y, classes = labels_of_graphs(table, columns, wants_quantities(regression, start), format.decimal, missing_labels)
    if grouped is None and (alike := table.find(LIKE_GROUPS)) and alike not in columns:
        table.warn(f"one {alike} may be in several parts. To keep each in one, set dataset.group={alike}.")

    chosen = start.scale.variables if start is not None else as_list(features) or None
    others = table.others(key) if start is None else [*start.unread, *filter(None, [grouped])]
    read = read_series_table(series, format, chosen, others, missing_values or (), start is not None)
    rows = _rows_of(table, key, read, (strata(y) >= 0).numpy())
    unlabelled, kept = len(read.recordings) - len(rows), np.array(list(rows.values()))
    nodes = {name for each in read.recordings.values() for name in each.nodes}
    read = replace(read, recordings={name: read.recordings[name] for name in rows})
    recordings, shared = (
        (with_shared_edges(read, (), directed), ())
        if edges is None
        else with_edges(read, edges, format, directed, nodes)
    )
    return Listed(
        recordings=recordings,
        y=y[kept],
        source=table.name,
        classes=classes,
        names=tuple(rows),
        groups=None if grouped is None else _groups(table.take(kept, table.columns), grouped),
        stated=None if stated is None else stated_places(table, stated)[kept],
        variables=read.variables,
        unread=read.unread,
        edges=shared,
        unlabelled=unlabelled,
    )


def read_recordings_like(
    series: Sources,
    edges: Sources | None,
    model: TrainedOnRecordings,
    format: TableFormat,
    directed: bool,
    missing_values: list[float] | None,
) -> Recordings:
    """New recordings for a model. Without ``edges``, they get those that its training recordings shared."""
    read = read_series_table(series, format, model.scale.variables, model.unread, missing_values or (), True)
    if len(read.variables) != model.scale.channels:
        wanted = listed(model.scale.variables or [f"{model.scale.channels} channel(s)"])
        raise DataError(f"The model reads {wanted} at each node, and {read.name} has {listed(read.variables)}.")
    if edges is not None and model.edges == ():
        raise DataError("The model was trained without edges, so it has not learned to read any. Leave them out.")
    if edges is not None:
        known = {*model.scale.nodes, *(name for edge in model.edges or () for name in edge[:2])}
        recordings = with_edges(read, edges, format, directed, known)[0]
    elif model.edges is not None:
        recordings = with_shared_edges(read, model.edges, directed)
    else:
        raise DataError("The model was trained on recordings with edges of their own. Give these their edges too.")
    return recordings_like(recordings, model, tuple(read.recordings), read.variables)


def _label_columns(table: Table, label: Names, *taken: str | None) -> list[str]:
    others = table.others(*taken)
    columns = label_columns(table, label, several=True) or others * (len(others) == 1)
    if both := [name for name in columns if name in taken]:
        raise DataError(
            f"Column {quote(both[0])} of {table.name} cannot hold the labels too. Rename it, or name another."
        )
    if not columns:
        raise DataError(
            f"{table.name} has no column named label or class. Name the labels' column with dataset.label, or several "
            f"as [a,b]: beside the recordings and their groups it has {listed(others) or 'none'}."
        )
    return columns


def _rows_of(table: Table, key: str, series: SeriesTable, is_labelled: np.ndarray) -> dict[str, int]:
    """The row of each recording that has a label."""
    codes, names = table.names(key)
    for row in np.flatnonzero(pd.Index(codes).duplicated()):
        raise table.error(row, f"recording {quote(names[codes[row]])} has two rows. Delete one.")
    rows = {name: row for name, row in zip(names, codes.argsort().tolist(), strict=True) if is_labelled[row]}
    if absent := [name for name in rows if name not in series.recordings]:
        alike = next((name for name in series.recordings if fold(name) == fold(absent[0])), absent[0])
        way = did_you_mean(alike, series.recordings.keys() - set(names)) or " Add its readings, or delete its row."
        cause = f"recording {quote(absent[0])}{and_more(len(absent))} is not in {series.name}.{way}"
        raise table.error(rows[absent[0]], cause)
    if not rows:
        raise DataError(f"{table.name} has no label. Fill some in.")
    return rows


def _groups(table: Table, column: str) -> tuple[str, ...]:
    """``P01`` and ``p01`` are one patient, or that one could be in two parts."""
    codes, names = table.names(column)
    first: dict[str, str] = {}
    return tuple(first.setdefault(plain_spelling(names[code]), names[code]) for code in codes)
