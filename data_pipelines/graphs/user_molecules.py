"""``dataset=smiles``: a user's molecules, with their labels and their split."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError, and_more, listed, quote
from data_pipelines.graphs.collection import LabelledGraphs
from data_pipelines.graphs.encoding import Trained
from data_pipelines.graphs.featurizers import FeatureSet
from data_pipelines.graphs.molecule_tables import MoleculeTable, open_molecules
from data_pipelines.graphs.molecules import chem, molecule_encoding, smiles_graphs
from data_pipelines.graphs.quantities import wants_quantities
from data_pipelines.graphs.scaffolds import drawn_places, families, is_balanced
from data_pipelines.graphs.splits import UNUSED, parts_from, places_in, strata
from data_pipelines.graphs.table_labels import LABEL_HEADINGS, MissingLabels, labels_of_graphs
from data_pipelines.graphs.user_files import Names, given_parts
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import Table

FEWEST = 5  # different molecules with a label


def read_molecules(
    *,
    molecules: Names,
    features: FeatureSet,
    split_by: Literal["scaffold", "random"],
    split: int,
    format: TableFormat,
    label: list[str | int] | str | int | None = None,
    smiles_column: str | int | None = None,
    missing_labels: MissingLabels = None,
    skip_invalid: bool = False,
    regression: bool | None = None,
    start: Trained | None = None,
) -> LabelledGraphs:
    """The rows that have a label. Neither their order nor how a SMILES is written changes anything.

    Args:
        molecules: A row for each: its SMILES, its labels, and perhaps a ``split``. Other columns are passed over.
        features: What is read of atoms and bonds.
        split_by: What the parts do not share: a scaffold, or only a compound.
        split: The seed of the split, unless the table has a column of that name.
        format: The user's options.
        label: The headings or positions of the labels; None looks for ``label``, ``class`` or the only other column.
        smiles_column: That of the SMILES; None looks for them.
        missing_labels: The texts that mean no label, beside an empty cell; None for the usual ones, such as NA.
        skip_invalid: Whether a row whose SMILES cannot be read is left out with a warning, and not refused.
        regression: Whether the labels are quantities; None leaves it to ``start``, or else to their values.
        start: The model that training starts from, whose features are kept.
    """
    if molecules is None:
        raise DataError("dataset=smiles needs a table of SMILES and labels: dataset.molecules=<file>.")
    encoding = molecule_encoding(features, start)
    named = label if isinstance(label, list) else [label] * (label is not None)
    headings = [x for x in (*named, *LABEL_HEADINGS) if isinstance(x, str)]
    opened = open_molecules(molecules, format, smiles_column, labels=headings)
    table, stated = opened.table, opened.table.find(["split"])
    columns = _label_columns(opened, [table.require(x, "label") for x in named if x is not None], stated)
    regression = wants_quantities(regression, start)
    labels, names = labels_of_graphs(table, columns, regression, format.decimal, missing_labels)
    found = _identified(opened, (strata(labels) >= 0).nonzero()[:, 0].tolist(), skip_invalid)
    unlabelled = int((strata(labels) < 0).sum())

    # Measurements of one molecule are ordered by their labels.
    keys = labels[found["row"].tolist()].reshape(len(found), -1).numpy().T
    found = found.take(np.lexsort([*keys, pd.factorize(found["canonical"], sort=True)[0]]))
    y = labels[found["row"].tolist()]
    if stated is None:
        parts = parts_from(_places(table, found, y, split_by, split))
    else:
        parts = given_parts(table, stated, found["row"].to_numpy(), strata(y), "molecule")
        _warn_of_leaks(table, found, places_in(parts, len(y)))
    graphs = smiles_graphs(found["smiles"].tolist(), encoding)
    return LabelledGraphs(graphs, y, len(names), parts, names, encoding, unlabelled=unlabelled)


def _label_columns(opened: MoleculeTable, named: list[str], split: str | None) -> list[str]:
    table, others = opened.table, opened.table.others(opened.column, split)
    if opened.column in named:
        raise DataError(f"dataset.label names {quote(opened.column)}, which holds the SMILES.")
    if columns := named or list(filter(None, [table.find(LABEL_HEADINGS)])) or others * (len(others) == 1):
        return list(dict.fromkeys(columns))
    raise DataError(
        f"{table.name} has no column named label or class. Name the labels' column with dataset.label, or several as "
        f"[a,b]: beside the SMILES it has {listed(others) or 'none'}."
    )


def _identified(opened: MoleculeTable, rows: list[int], skip_invalid: bool) -> pd.DataFrame:
    found = pd.DataFrame(
        [(row, text, chem().MolToSmiles(x), *families(x)) for row, text, x in opened.molecules(rows)],
        columns=["row", "smiles", "canonical", "compound", "scaffold"],
    )
    if opened.faults and not (skip_invalid and len(found)):
        way = "Correct the SMILES, or train without such rows: dataset.skip_invalid=true."
        raise DataError(f"{opened.named_faults()} {way if len(found) else 'No row holds a molecule.'}")
    if opened.faults:
        warnings.warn(f"{opened.named_faults()} Training leaves out {len(opened.faults):,} row(s).", stacklevel=3)
    if (count := found["compound"].nunique()) < FEWEST:
        raise DataError(f"{opened.table.name} has {count} different molecules with a label, and needs {FEWEST}.")
    return found


def _places(table: Table, found: pd.DataFrame, y: Tensor, split_by: str, seed: int) -> Tensor:
    if split_by == "scaffold" and is_balanced(places := drawn_places(found["scaffold"].tolist(), y, seed)):
        return places
    if not (places := drawn_places(found["compound"].tolist(), y, seed)).bincount(minlength=3).all():
        raise DataError(
            f"{table.name} has too few molecules of each label to spare some for validation and the test. Add rows"
            + ", or if the labels are quantities, set task.objective=regression" * (y.dim() == 1)
            + "."
        )
    if split_by == "scaffold":
        table.warn(
            f"its {found['scaffold'].nunique():,} scaffold(s) are too few or too uneven to split by, so the molecules "
            "are split at random. The scores then say little of other scaffolds. dataset.split_by=random asks for that."
        )
    return places


def _warn_of_leaks(table: Table, found: pd.DataFrame, places: Tensor) -> None:
    """The user's split is kept all the same."""
    trained = found["canonical"][(places == 0).numpy()]
    again = found["row"][found["canonical"].isin(trained) & ((places > 0) & (places < UNUSED)).numpy()]
    if len(again):
        cause = f"this molecule is scored and also trained on{and_more(len(again))}, which flatters the scores."
        warnings.warn(f"{table.error(again.min(), cause)} Give its rows one split.", stacklevel=3)
