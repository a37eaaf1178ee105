"""Writes a report folder, prints its tables, and sends it to wandb if asked."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from PIL import Image

from data_pipelines.tables.writing import write_table
from graphmamba.errors import RunError
from graphmamba.files import replacing
from graphmamba.outputs import Output, check_outputs
from graphmamba.runs.inputs import training_files
from graphmamba.runs.tracking import LoggerSettings, shared_group, tracked
from graphmamba.studies.reports import tables
from graphmamba.studies.reports.comparison import Comparison, as_text
from graphmamba.studies.reports.figures import comparison_figures
from graphmamba.studies.reports.plots import Picture
from graphmamba.studies.reports.records import Record

VERDICT_FILES, MEASURE_FILES = ("verdicts.csv", "gains.png"), ("table.csv", "figure.png")  # a study writes one pair
WRITTEN = ("index.html", "summary.csv", "summary.md", "summary.tex", "runs.csv", *VERDICT_FILES, *MEASURE_FILES)
OUR_MARK = b'<meta name="generator" content="graphmamba">'


@dataclass(frozen=True, eq=False)
class Section:
    """A table of text cells, and what goes with it. ``prose`` cells are long, and may wrap."""

    title: str
    table: pd.DataFrame
    text: str = ""
    warnings: Sequence[str] = ()
    figures: Mapping[str, Picture] = field(default_factory=dict)
    settings: pd.DataFrame | None = None
    prose: bool = False


def check_out(out: Path, inputs: Iterable[str] = ()) -> None:
    """An earlier report may be replaced, and nothing else."""
    page = out / WRITTEN[0]
    if out.is_file():
        raise RunError(f"out={out} is a file. A report is a folder.")
    if not (page.is_file() and OUR_MARK in page.read_bytes()):
        for name in (*WRITTEN, "figures"):
            if (out / name).exists():
                raise RunError(f"{out / name} is not part of a report, and would be overwritten. Choose another out.")
    check_outputs([Output(f"out={out}", out / name) for name in WRITTEN], inputs)


def write_report(
    title: str,
    comparisons: list[Comparison],
    records: list[Record],
    out: Path,
    logger: LoggerSettings,
    lead: Sequence[Section] = (),
) -> None:
    """``lead`` comes first, and is then all that is printed beside failures."""
    check_out(out, {name for record in records for name in training_files(record.folder)})
    failures, body = _failures(comparisons, records), list(map(_section, comparisons))
    sections = [*lead, *failures, *body]
    finished = sum(record.metrics is not None for record in records)
    opening = (
        f"{finished} of {len(records)} runs finished. Scores are means ± standard deviations over seeds or splits, and "
        "an arrow points to the better side. A difference is paired, with Student's 95 % interval and the p-value of "
        "the two-sided t-test. Holm's correction is for the number of p-values in a table; intervals have none."
    )
    pages = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    pages.filters["base64"] = lambda picture: base64.b64encode(picture.png).decode()
    page = pages.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    texts = {
        "index.html": page.render(title=title, opening=opening, sections=sections),
        "summary.md": "\n\n".join([f"# {tables.as_markdown_text(title)}", opening, *map(_markdown, sections)]) + "\n",
        "summary.tex": "\n".join(tables.as_latex(section.table, section.title) for section in sections),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        with replacing(out / name) as draft:
            draft.write_text(text, encoding="utf-8")
    _write_pdfs(sections, out / "figures")
    summary = tables.summary_table(comparisons)
    write_table(summary, out / "summary.csv")
    write_table(tables.runs_table(comparisons), out / "runs.csv")

    for section in [*(lead or body), *failures]:
        print(section.title, tables.as_terminal(section.table), sep="\n")
        print(*(f"Warning: {warning}\n" for warning in section.warnings), sep="")
    group = shared_group(record.folder for record in records) or title
    with tracked(logger, {"report": title}, out, group, "report") as run:
        if run is not None:
            run.log(_for_wandb(summary, lead, sections))
    print(f"{finished} of {len(records)} runs finished. Report: {out / 'index.html'}")


def _write_pdfs(sections: list[Section], folder: Path) -> None:
    """Numbered in the order of the page. Those of an earlier report go, or they would pass for this one's."""
    for earlier in folder.glob("figure-[0-9][0-9]*-*.pdf"):
        earlier.unlink()
    pictures = [(section.title, *each) for section in sections for each in section.figures.items()]
    for number, (title, caption, picture) in enumerate(pictures, 1):
        words = re.findall("[a-z0-9]+", f"{title[:30]} {caption.partition(',')[0][:40]}".lower())
        folder.mkdir(exist_ok=True)
        with replacing(folder / f"figure-{number:02}-{'-'.join(words)}.pdf") as draft:
            draft.write_bytes(picture.pdf)


def _section(comparison: Comparison) -> Section:
    settings = None
    if len(comparison.differing) > len(comparison.arms[0].factors):
        rows = (
            [arm.name, *(as_text(arm.settings.get(key, "")) for key in comparison.differing)] for arm in comparison.arms
        )
        settings = pd.DataFrame(rows, columns=["arm", *comparison.differing])
    table, figures = tables.rounded_table(comparison), comparison_figures(comparison)
    return Section(comparison.title, table, warnings=comparison.warnings, figures=figures, settings=settings)


def _failures(comparisons: list[Comparison], records: list[Record]) -> list[Section]:
    labels = {x: f"{each.title}: {arm.label}" for each in comparisons for arm in each.arms for x in arm.records}
    rows = [
        [labels.get(x, ""), "" if x.seed is None else str(x.seed), as_text(x.folder), as_text(x.problem)]
        for x in records
        if x.metrics is None
    ]
    if not rows:
        return []
    return [Section("Failed runs", pd.DataFrame(rows, columns=["arm", "seed", "folder", "cause"]), prose=True)]


def _markdown(section: Section) -> str:
    paragraphs = filter(None, [section.text, *(f"Warning: {warning}" for warning in section.warnings)])
    heading = f"## {tables.as_markdown_text(section.title)}"
    return "\n\n".join([heading, *map(tables.as_markdown_text, paragraphs), tables.as_markdown(section.table)])


def _for_wandb(summary: pd.DataFrame, lead: Sequence[Section], sections: list[Section]) -> dict[str, object]:
    import wandb

    # wandb wants one type in a column, and a setting's values may be of several.
    summary = summary.apply(lambda x: x if x.dtype.kind in "if" else x.map(as_text, na_action="ignore").fillna(""))
    logged: dict[str, object] = {"summary": wandb.Table(dataframe=summary)}
    logged |= {section.title.lower(): wandb.Table(dataframe=section.table) for section in lead}
    logged["figures"] = [
        wandb.Image(Image.open(io.BytesIO(picture.png)), caption=f"{section.title}: {caption}")
        for section in sections
        for caption, picture in section.figures.items()
    ]
    return logged
