"""When two texts mean the same. Nodes go by ``as_name``, headings by ``fold``, and words by ``plain_spelling``."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

# What a spreadsheet would run as a formula, unless it is a plain number. An apostrophe keeps it text.
FORMULA = re.compile(r"(?![+-][\d.]+\Z)'*[=+\-@\t\r]")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)[.,]00?")


def clean_name(value: object) -> str:
    """A cell as text, without what spreadsheets and pandas add to it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    name = unicodedata.normalize("NFC", str(value)).strip()
    return name[1:] if name.startswith("'") and FORMULA.match(name[1:]) else name


def without_decimals(value: object) -> str:
    """pandas writes a column of whole numbers as ``1002.0`` once it has had a gap. That is still ``1002``."""
    name = clean_name(value)
    return found[1] if (found := _WHOLE.fullmatch(name)) else name


def as_name(value: object) -> str:
    """A cell as a name, with one plain space for each run of any, and without the marks that have no width."""
    name = without_decimals(value)
    return " ".join(re.sub("[\N{ZERO WIDTH SPACE}\N{WORD JOINER}\N{SOFT HYPHEN}\ufeff]", "", name).split())


def plain_spelling(value: object) -> str:
    """A word without what two people might type differently: its case, its width, and a full stop."""
    return unicodedata.normalize("NFKC", clean_name(value)).casefold().rstrip(".")


def fold(heading: object) -> str:
    """A heading without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", str(heading)).casefold()


def positions(names: Sequence[str], among: Sequence[str]) -> np.ndarray:
    """The position of each name, or -1."""
    return pd.Index(among).get_indexer(pd.Index(names))
