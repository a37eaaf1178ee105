"""Looks up a choice by its name, or a user's own class by its import path."""

import pkgutil
from collections.abc import Mapping
from typing import TypeVar

from torch import nn

from graphmamba.errors import SettingError, unknown_choice

T = TypeVar("T")


def choose(option: str, name: str, table: Mapping[str, T], more: str = "") -> T:
    if name not in table:
        raise unknown_choice(option, name, table, more)
    return table[name]


OR_YOUR_OWN = ", or the import path of your own class"


def is_own(choice: object) -> bool:
    return isinstance(choice, type) or (isinstance(choice, str) and "." in choice)


def own_class(option: str, choice: str | type) -> type[nn.Module]:
    try:
        found = pkgutil.resolve_name(choice) if isinstance(choice, str) else choice
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(
            f'Cannot import {option} "{choice}": {error}. Its file must be in the current folder or on PYTHONPATH.'
        ) from error
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise SettingError(f'{option} "{choice}" is not a subclass of torch.nn.Module.')
    return found
