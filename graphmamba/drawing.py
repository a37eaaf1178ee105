"""The matplotlib settings under which every picture is drawn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def drawing(style: dict[Any, Any]) -> Iterator[None]:
    """Users' names are plain text: no formulas, and no warning for a letter that the font lacks."""
    from matplotlib import rc_context

    with rc_context(style | {"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield
