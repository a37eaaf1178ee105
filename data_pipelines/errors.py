"""The error for data that cannot be used, and the phrases that messages are made of."""

from collections.abc import Iterable, Sequence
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


def quote(value: object) -> str:
    """A cell as messages show it: on one line, and short."""
    text = " ".join(str(value).split())
    return f'"{text}"' if len(text) <= 60 else f'"{text[:60]}…"'


def listed(names: Sequence[str]) -> str:
    """The first ten names, as messages show them."""
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
