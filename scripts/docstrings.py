"""Reads the parts of a docstring that the reference shows, as Markdown."""

import inspect
import re
from typing import Any


def _markdown(text: str) -> str:
    return " ".join(text.split()).replace("``", "`")


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z`])", text)[0]


def summary(documented: Any) -> str:
    return first_sentence(_markdown(inspect.cleandoc(documented.__doc__ or "").split("\n\n")[0]))


def arguments(documented: Any) -> dict[str, str]:
    """The entries under ``Args:`` or ``Attributes:``."""
    section = re.search(r"^(?:Args|Attributes):\n((?: .*\n?)+)", inspect.cleandoc(documented.__doc__ or ""), re.M)
    entries = re.findall(r"^ {4}\**(\w+): (.*(?:\n {8}.*)*)", section[1] if section else "", re.M)
    return {name: _markdown(text) for name, text in entries}
