"""Errors that a user can mend. The commands print them without a traceback."""

from collections.abc import Iterable

from data_pipelines.errors import did_you_mean


class SettingError(ValueError):
    """An option, a value or a combination of them has no meaning."""


class RunError(RuntimeError):
    """A run cannot start or go on, or a saved model cannot be opened."""


def unknown_choice(option: str, value: object, choices: Iterable[str], more: str = "") -> SettingError:
    names = sorted(choices)
    hint = did_you_mean(str(value), names)
    return SettingError(f'Unknown {option} "{value}".{hint} Choose from: {", ".join(names)}{more}.')


def require_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if value < least:
            raise SettingError(f"{name} must be at least {least}, not {value}.")
