"""Chooses between an operator's fused kernel and its plain reference."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor

from graphmamba.errors import SettingError, unknown_choice

GPU_BACKENDS = ("triton", "mamba_ssm")
BACKENDS = ("auto", "reference", "cpu", *GPU_BACKENDS)


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise unknown_choice("backend", backend, BACKENDS)
    return backend


def resolve_backend(backend: str, device: torch.device) -> str:
    """The back end of the scan that ``backend`` stands for on ``device``."""
    if check_backend(backend) == "cpu" and device.type != "cpu":
        raise SettingError(f"backend=cpu cannot read tensors on {device}. Use backend=auto.")
    if backend != "auto":
        return backend
    if device.type == "cpu":
        return "cpu"
    return "triton" if device.type == "cuda" and _has_triton() else "reference"


def is_fused(x: Tensor, backend: str = "auto") -> bool:
    """Whether the operators around the scan, which have CPU kernels only, use them on ``x``."""
    return x.device.type == "cpu" and backend != "reference"


def working_dtype(x: Tensor) -> torch.dtype:
    """Operators compute in float32, under autocast too, unless they are given float64."""
    return torch.float64 if x.dtype == torch.float64 else torch.float32


@contextmanager
def full_precision(x: Tensor) -> Iterator[None]:
    with torch.autocast(x.device.type, enabled=False):
        yield
