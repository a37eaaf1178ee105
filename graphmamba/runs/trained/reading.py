"""How a saved model reads tables."""

from typing import Any

from data_pipelines.tables.format import TableFormat
from graphmamba.validation import call_with


def table_format(trained: dict[str, Any], given: dict[str, Any]) -> TableFormat:
    """The options of training, except those that are given and not None."""
    return call_with(TableFormat, trained | {key: x for key, x in given.items() if x is not None}, "dataset")
