"""The options that say how a user's table is written."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from data_pipelines.errors import DataError


@dataclass(frozen=True)
class TableFormat:
    """How to read a table. None takes the answer from the table, and refuses it if that is ambiguous.

    Attributes:
        time_column: The heading of the times, or its position from 1; or a list of the parts of a time, which
            starts with the year or the date and goes on to the smaller ones.
        node_column: The heading or position of the node names in a long table, or a list of the columns that
            name a node together.
        date_format: A ``strptime`` pattern; ``unix``, ``unix_ms`` or ``excel`` for dates kept as numbers; or
            ``number`` for times that are not dates.
        day_first: Whether 01/02/2024 is in February.
        timezone: The zone of local times, such as ``Europe/Berlin``.
        decimal: ``.`` or ``,``.
        separator: The character between cells.
        encoding: The encoding of a text file; None is UTF-8.
        header_line: The line of the headings, counted from 1; 0 if there are none.
        node_rows: Whether a series has a row for each node and a column for each time.
        node_from_file: Whether each file of a series holds one node, and is named after it.
        step: The length of a series' steps, such as ``1h``, or a number if the times are numbers.
        step_rule: How the rows within one such step are combined; None is ``mean``.
        absent_rows: What a row that a sum lacks stands for: ``zero``, as in a table of sales, or ``missing``.
        service_calendar: False keeps the hours that never have readings as steps.
    """

    time_column: str | int | list[str | int] | None = None
    node_column: str | int | list[str | int] | None = None
    date_format: str | None = None
    day_first: bool | None = None
    timezone: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    node_rows: bool | None = None
    node_from_file: bool | None = None
    step: str | float | None = None
    step_rule: Literal["mean", "sum", "last"] | None = None
    absent_rows: Literal["zero", "missing"] | None = None
    service_calendar: bool | None = None

    @property
    def time_columns(self) -> list[str | int]:
        return _as_list(self.time_column)

    @property
    def node_columns(self) -> list[str | int]:
        return _as_list(self.node_column)

    @property
    def node_heading(self) -> str:
        """The first heading to look for in a table beside the main one, once several columns are joined."""
        return self.node_column if isinstance(self.node_column, str) else "node"

    @property
    def rule(self) -> str | None:
        """How rows within a step are combined; None if they must agree."""
        return None if self.step is None else self.step_rule or "mean"

    def __post_init__(self) -> None:
        if self.step_rule is not None and self.step is None:
            raise DataError("dataset.step_rule needs the length of a step too, as in dataset.step=1h.")
        if self.absent_rows is not None and self.step_rule != "sum":
            raise DataError("dataset.absent_rows is for sums. Add dataset.step and dataset.step_rule=sum.")
        if len(self.node_columns) < 2:
            object.__setattr__(self, "node_column", next(iter(self.node_columns), None))
        if len(self.time_columns) > 6:
            raise DataError("dataset.time_column lists at most the year, month, day, hour, minute and second.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"dataset.decimal={self.decimal} is neither '.' nor ','.")
        if self.separator == r"\t":  # A shell passes a tab as these two characters.
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise DataError(f"dataset.separator={self.separator} must be one ASCII character, such as ';'.")
        if self.header_line is not None and self.header_line < 0:
            raise DataError(
                f"dataset.header_line={self.header_line} must be at least 1, or 0 for a file without headings."
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise DataError(f"dataset.encoding={self.encoding} is not an encoding, such as cp1252.") from None
        try:
            pd.Timestamp(0, tz=self.timezone)
        except (KeyError, OSError, ValueError):
            raise DataError(f"dataset.timezone={self.timezone} is not a zone, such as Europe/Berlin.") from None


def _as_list(given: str | int | list[str | int] | None) -> list[str | int]:
    return given if isinstance(given, list) else [] if given is None else [given]


AS_FOUND = TableFormat()
