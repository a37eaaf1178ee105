"""Writes a report folder, prints its tables, and sends it to wandb if asked."""

import base64
import io
import re
import textwrap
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
from graphmamba.runs.labels import Label, slug
from graphmamba.runs.tracking import LoggerSettings, shared_tags, tracked
from graphmamba.studies.reports import tables
from graphmamba.studies.reports.breakdowns import Errors
from graphmamba.studies.reports.comparison import Comparison, as_text
from graphmamba.studies.reports.figures import comparison_figures
from graphmamba.studies.reports.plots import Picture
from graphmamba.studies.reports.records import Record
from graphmamba.studies.reports.rules import rule_warnings

VERDICT_FILES, MEASURE_FILES = ("verdicts.csv", "gains.png"), ("table.csv", "figure.png")  # a study writes one pair
TABLES = ("summary.csv", "runs.csv", "rules.csv", "by_step.csv", "by_node.csv")
WRITTEN = ("index.html", "summary.md", "summary.tex", *TABLES, *VERDICT_FILES, *MEASURE_FILES)
OUR_MARK = b'<meta name="generator" content="graphmamba">'


@dataclass(frozen=True, eq=False)
class Section:
    """A table of text cells, and what goes with it. ``prose`` cells are long, and may wrap.

    Attributes:
        details: Further tables by caption, which the page shows on request.
        answer: What the section comes to, in a sentence or two.
    """

    title: str
    table: pd.DataFrame
    text: str = ""
    warnings: Sequence[str] = ()
    figures: Mapping[str, Picture] = field(default_factory=dict)
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    prose: bool = False
    answer: str = ""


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
    errors = list(map(Errors.of, comparisons))
    failures, body = _failures(comparisons, records), list(map(_section, errors))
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
    numbers = _numbers(comparisons, errors)
    for name, table in numbers.items():
        if table.empty:  # an earlier report's would pass for this one's
            (out / name).unlink(missing_ok=True)
        else:
            write_table(table, out / name)

    for section in [*(lead or body), *failures]:
        print(section.title, tables.as_terminal(section.table), sep="\n")
        print(*(f"Warning: {warning}\n" for warning in section.warnings), sep="")
        if section.answer:
            print(textwrap.fill(section.answer.replace(" %", "\xa0%"), 110).replace("\xa0", " "), end="\n\n")
    label = Label(f"report on {title}", tags=shared_tags(record.folder for record in records))
    with tracked(logger, {"report": title}, out, label, "report") as run:
        if run is not None:
            run.log(_for_wandb(numbers, sections))
            run.summary.update({f"answer/{x.title}": x.answer for x in lead if x.answer})
    print(f"{finished} of {len(records)} runs finished. Report: {out / 'index.html'}")


def _numbers(comparisons: list[Comparison], errors: list[Errors]) -> dict[str, pd.DataFrame]:
    """The tables for a spreadsheet, by file."""
    steps = [rows for each in errors for rows in each.long(each.by_step)]
    nodes = [rows for each in errors for rows in each.long(each.by_node)]
    found = [table(comparisons) for table in (tables.summary_table, tables.runs_table, tables.rules_table)]
    found += [pd.concat(parts or [pd.DataFrame()], ignore_index=True) for parts in (steps, nodes)]
    return dict(zip(TABLES, found, strict=True))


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


def _section(errors: Errors) -> Section:
    comparison, details = errors.comparison, errors.rounded()
    if len(comparison.differing) > len(comparison.arms[0].factors):
        rows = (
            [arm.name, *(as_text(arm.settings.get(key, "")) for key in comparison.differing)] for arm in comparison.arms
        )
        details["All settings that differ"] = pd.DataFrame(rows, columns=["arm", *comparison.differing])
    table, figures = tables.rounded_table(comparison), comparison_figures(errors)
    warnings = [*comparison.warnings, *rule_warnings(comparison), *errors.warnings()]
    return Section(comparison.title, table, warnings=warnings, figures=figures, details=details)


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
    paragraphs = filter(None, [section.answer, section.text, *(f"Warning: {warning}" for warning in section.warnings)])
    heading = f"## {tables.as_markdown_text(section.title)}"
    return "\n\n".join([heading, *map(tables.as_markdown_text, paragraphs), tables.as_markdown(section.table)])


def _for_wandb(numbers: Mapping[str, pd.DataFrame], sections: list[Section]) -> dict[str, object]:
    """The tables in full under the names of their files, those of the page under their titles, and the figures."""
    import wandb

    def typed(column: pd.Series) -> pd.Series:
        """wandb wants one type in a column, and a setting's values may be of several."""
        return column if column.dtype.kind in "if" else column.map(as_text, na_action="ignore").fillna("")

    frames = {Path(name).stem: x.head(wandb.Table.MAX_ARTIFACT_ROWS).apply(typed) for name, x in numbers.items()}
    frames |= {f"tables/{number}-{slug(x.title)}": x.table for number, x in enumerate(sections, 1)}
    logged: dict[str, object] = {name: wandb.Table(dataframe=x) for name, x in frames.items() if not x.empty}
    pictures = [(f"{section.title}: {caption}", x) for section in sections for caption, x in section.figures.items()]
    for number, (caption, picture) in enumerate(pictures, 1):  # a list of images would have to be of one size
        logged[f"figures/{number:02}-{slug(caption)}"] = wandb.Image(
            Image.open(io.BytesIO(picture.png)), caption=caption
        )
    return logged
