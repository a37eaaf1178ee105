"""Hashes that tell whether two runs read the same data, and are scored on the same."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd
from torch import Tensor

from graphmamba.tasks.sources.graphs import users_split


def data_hash(data: object, dataset: str) -> str:
    """A hash of all that a run reads, so that it is not resumed on other data."""
    return fingerprint(data, *users_split(data, dataset))


def fingerprint(*parts: Any) -> str:
    """A hash of tensors, times and text, also within data classes."""
    digest = hashlib.sha256()

    def add(part: Any) -> None:
        if isinstance(part, Tensor):
            digest.update(part.contiguous().numpy().data)
        elif isinstance(part, pd.Index):
            digest.update(f"{part[0]} {part[-1]}".encode())
        elif is_dataclass(part):
            for field in fields(part):
                add(getattr(part, field.name))

    for part in parts:
        add(part)
        digest.update(part.encode() if isinstance(part, str) else b"")
    return digest.hexdigest()[:16]
