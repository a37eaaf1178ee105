"""Errors that a user can put right. The commands print them without a traceback."""

from collections.abc import Iterable

from data_pipelines.errors import DataError, did_you_mean

__all__ = ["MENDABLE", "DataError", "RunError", "SettingError"]


class SettingError(ValueError):
    """A setting is unknown, has a value that is not valid, or does not go with another."""


class RunError(RuntimeError):
    """A run cannot start or go on, or a saved model cannot be opened."""


MENDABLE = (DataError, RunError, SettingError, OSError)
"""The errors whose message says what to change. Any other is a fault in code."""


def describe(error: BaseException) -> str:
    """One line. Any other than a mendable error is a fault in code, so its kind is named."""
    text = " ".join(str(error).split())
    return text if isinstance(error, MENDABLE) else f"{type(error).__name__}: {text}".removesuffix(": ")


def unknown_choice(option: str, value: object, choices: Iterable[str], more: str = "") -> SettingError:
    names = sorted(choices)
    hint = did_you_mean(str(value), names)
    return SettingError(f'Unknown {option} "{value}".{hint} Choose from: {", ".join(names)}{more}.')


def require_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if value < least:
            raise SettingError(f"{name} must be at least {least}, not {value}.")
