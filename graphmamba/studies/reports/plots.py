"""What every figure of a report is drawn with: panels over one legend, and two ways to show means with error bars."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from graphmamba.studies.reports.comparison import as_text

COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
LETTERS_PER_INCH = 11
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "font.size": 9,
    "legend.frameon": False,
    "lines.markersize": 4,
    "errorbar.capsize": 3,
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
}


class Picture(NamedTuple):
    png: bytes
    pdf: bytes


class Panels(dict[Any, Axes]):
    """The panels of one figure, by the keys of their ``titles``. Use it within ``drawing(STYLE)``.

    ``height`` is that of a row of panels, and ``width`` that of the figure, in inches.
    """

    def __init__(
        self, titles: Mapping[Any, str], height: float = 3.2, columns: int = 3, width: int = 10, sharey: bool = False
    ) -> None:
        columns, rows = min(len(titles), columns), math.ceil(len(titles) / columns)
        self.figure, self.letters = Figure((width, 0.3 + height * rows), layout="constrained"), LETTERS_PER_INCH * width
        grid = self.figure.subplots(rows, columns, squeeze=False, sharey=sharey).flatten()
        for axes in grid[len(titles) :]:
            axes.remove()
        for axes, (key, title) in zip(grid, titles.items(), strict=False):
            axes.set_title(wrapped(as_text(title), self.letters // columns))
            self[key] = axes

    def picture(self, legend: Iterable[tuple[Any, ...]] = (), bars: str = "") -> Picture:
        """``legend`` holds names and colours, and may add a marker to each.

        ``bars`` says what the error bars are, because a paper takes the picture without the report's caption.
        """
        figure, png, pdf = self.figure, io.BytesIO(), io.BytesIO()
        if keys := [_key(*entry) for entry in legend]:
            names, handles = zip(*keys, strict=True)
            columns = max(self.letters // (max(map(len, names)) + 5), 1)
            lines = math.ceil(len(names) / columns) * (1 + max(name.count("\n") for name in names))
            figure.legend(handles, names, loc="outside lower center", ncols=columns)
            figure.set_figheight(figure.get_figheight() + 0.2 * lines)
        if bars:
            figure.suptitle(f"Error bars: {bars}", x=0.01, ha="left", fontsize=8, color="0.3")
        figure.savefig(png, format="png", dpi=110)
        figure.set_layout_engine("none")  # the layout is the slow part, and is done
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return Picture(png.getvalue(), pdf.getvalue())


def _key(name: str, colour: ColorType, marker: str = "o") -> tuple[str, Line2D]:
    return wrapped(as_text(name)), Line2D([], [], marker=marker, color=colour, linestyle="-" if marker == "o" else "")


def wrapped(text: str, width: int = 48) -> str:
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def dots_in_rows(axes: Axes, rows: Sequence[tuple[str, float, float, ColorType]]) -> None:
    """Each row is a label, a mean, half of its error bar, and a colour. The first is at the top."""
    for place, (_, mean, error, colour) in enumerate(rows):
        axes.errorbar(mean, place, xerr=error, fmt="o", color=colour)
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)


def lines_over_levels(
    axes: Axes,
    levels: Iterable[Any],
    points: Iterable[tuple[str, Any, float, float]],
    colours: Mapping[str, ColorType],
    form: str = "o-",
) -> dict[Any, Line2D]:
    """Each point is its line's name, its level, a mean, and half of its error bar. Returns the lines by name."""
    ticks = [*dict.fromkeys(map(as_text, levels))]
    placed = [(name, ticks.index(as_text(level)), mean, error) for name, level, mean, error in points]
    by_name = pd.DataFrame(placed, columns=["name", "place", "mean", "error"]).groupby("name", sort=False)
    lines = {}
    for index, (name, unsorted) in enumerate(by_name):
        rows, colour = unsorted.sort_values("place"), colours[str(name)]
        x = rows["place"] + 0.3 * ((index + 0.5) / by_name.ngroups - 0.5)  # so that no bar hides another
        lines[name] = axes.errorbar(x, rows["mean"], rows["error"], fmt=form, color=colour, linewidth=1).lines[0]
    axes.set_xticks(range(len(ticks)), [wrapped(tick, 18) for tick in ticks])
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    return lines
