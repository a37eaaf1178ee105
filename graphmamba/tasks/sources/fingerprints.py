"""Hashes that tell whether two runs read the same data, and are scored on the same."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

# These fields are hashed in float32, so that reports join runs whose readings differ by rounding alone.
ROUNDED = ("values", "features", "x")


def data_hashes(data: object, own_split: list[Any]) -> dict[str, str]:
    """Two hashes of what a run reads, so that it is not resumed on other data.

    ``data`` is the one that reports go by. ``details`` also covers what that leaves out:
    the names, every time, and every digit.
    """
    digest = hashlib.sha256()
    for _, part in _leaves("", data):
        if isinstance(part, pd.Index):
            part = torch.from_numpy(pd.util.hash_pandas_object(part).to_numpy().view("int64").copy())
        if isinstance(part, Tensor):
            digest.update(part.contiguous().numpy().data)
        elif isinstance(part, tuple) and part and all(isinstance(name, str) for name in part):
            digest.update(json.dumps(part).encode())
    return {"data": fingerprint(data, *own_split), "details": digest.hexdigest()[:16]}


def fingerprint(*parts: Any) -> str:
    """A hash of text, and of tensors and the span of times, also within data classes."""
    digest = hashlib.sha256()
    for part in parts:
        for name, leaf in _leaves("", part):
            if isinstance(leaf, Tensor):
                rounded = name in ROUNDED and leaf.dtype == torch.float64
                digest.update((leaf.float() if rounded else leaf).contiguous().numpy().data)
            elif isinstance(leaf, pd.Index):
                digest.update(f"{leaf[0]} {leaf[-1]}".encode())
        digest.update(part.encode() if isinstance(part, str) else b"")
    return digest.hexdigest()[:16]


def _leaves(name: str, part: Any) -> Iterator[tuple[str, Any]]:
    if not is_dataclass(part):
        yield name, part
        return
    for field in fields(part):
        yield from _leaves(field.name, getattr(part, field.name))
