"""The error for data that cannot be used."""

from collections.abc import Iterable
from difflib import get_close_matches


class DataError(ValueError):
    """A file or tensor cannot be used. The message names the place, the cause and the way out."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; empty if none is near."""
    nearest = get_close_matches(name, list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""


def and_more(count: int) -> str:
    """What follows the first of ``count`` cases in a message, with a leading space; empty if it is the only one."""
    return f" (and {count - 1:,} more)" if count > 1 else ""
