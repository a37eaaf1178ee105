"""Copies batches to a GPU without waiting for it."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
MAX_PINNED = 1 << 28  # bytes; torch never hands pinned memory back to the system


def to_device(x: T, device: torch.device) -> T:
    """A tensor, or a tuple or dataclass of them, on ``device``. Anything else stays as it is.

    ``Tensor.to`` makes the host wait until a GPU has finished all earlier work. A copy from pinned memory joins its
    queue instead, so the host can lay out the next batch meanwhile.
    """
    moved: Any = x
    if isinstance(x, Tensor):
        is_queued = device.type == "cuda" and x.is_cpu and x.nbytes <= MAX_PINNED
        moved = x.contiguous().pin_memory().to(device, non_blocking=True) if is_queued else x.to(device)
    elif isinstance(x, tuple):
        moved = tuple(to_device(part, device) for part in x)
    elif is_dataclass(x) and not isinstance(x, type):
        moved = replace(x, **{field.name: to_device(getattr(x, field.name), device) for field in fields(x)})
    return moved
