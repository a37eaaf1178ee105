"""Turns annotated functions into cached CPU kernels."""

import ctypes
import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, NewType

import numba
import numpy as np
import torch
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from torch import Tensor
from torch._subclasses import FakeTensor

from graphmamba.ops.jit.cache import keep_on_disk
from graphmamba.ops.jit.threads import run_blocks, swap_float_mode, thread_count
from graphmamba.ops.jit.vectors import LANES, Matrix, matrix_type

Indices = NewType("Indices", list[int])
"""A kernel's view of an int64 vector."""

SERIAL_BELOW = 1 << 15  # numbers; waking the pool costs more than it saves on fewer
APART = 2048  # numbers between two blocks' own data, or one core would prefetch what the other is writing
FLUSH_DENORMALS = 0x9FC0  # decaying states reach the denormal range, where many CPUs crawl
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_body: Any = None


def _entry(block: int, blocks: int, arguments: Any) -> None:
    """The template of a kernel's C entry point; each copy has its own ``_body``."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    _body(block, blocks, *arguments[0])
    swap_float_mode(mode)


@cache
def _announce(kept: bool) -> None:
    often = "once per machine" if kept else "in every process: set NUMBA_CACHE_DIR to a folder that can be written"
    logging.getLogger(__name__).warning("Compiling CPU kernels. This happens %s.", often)


class _Announcer(event.Listener):
    def __init__(self, kept: bool) -> None:
        self._kept = kept

    def on_start(self, _: Any) -> None:
        _announce(self._kept)

    def on_end(self, _: Any) -> None:
        pass


class Kernel:
    """Decorates ``body(block, blocks, ...)``, whose other arguments are ``Matrix``, ``Indices`` or ``int``.

    A call takes those arguments as tensors and numbers, and runs one block per thread. The first is a matrix
    that sets the float type. A vector is passed as one row, and None as a matrix with no columns.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self._body = body
        self._kinds = [parameter.annotation for parameter in inspect.signature(body).parameters.values()][2:]
        self._compiled: dict[torch.dtype, Any] = {}

    def __call__(self, *arguments: Any) -> None:
        dtype = arguments[0].dtype
        words: list[int] = []
        alive, size = [], 0
        for kind, argument in zip(self._kinds, arguments, strict=True):
            if isinstance(argument, FakeTensor):
                return
            if kind is int:
                words.append(argument)
            elif argument is None:
                words += (0,) if kind is Indices else (0, 0, 0, 0)
            elif argument.dtype != (torch.int64 if kind is Indices else dtype):
                raise TypeError(f"{self._body.__name__} was given {argument.dtype} beside {dtype}.")
            elif not argument.is_cpu:
                raise ValueError(f"{self._body.__name__} was given a tensor on {argument.device} beside the CPU's.")
            else:
                # Outputs are allocated contiguous, so only inputs are ever copied here.
                tensor = argument if argument.stride(-1) == 1 else argument.contiguous()
                alive.append(tensor)
                size = max(size, tensor.numel() if kind is Matrix else 0)
                words.append(tensor.data_ptr())
                if kind is Matrix:
                    words += (*tensor.shape, tensor.stride(0)) if tensor.dim() == 2 else (1, len(tensor), 0)

        if dtype not in self._compiled:
            self._compiled[dtype] = self._compile(dtype)
        address = self._compiled[dtype].address
        packed = (ctypes.c_int64 * len(words))(*words)
        if size < SERIAL_BELOW or thread_count() == 1:
            _Entry(address)(0, 1, ctypes.addressof(packed))
        else:
            run_blocks(address, thread_count(), ctypes.addressof(packed))

    def _compile(self, dtype: torch.dtype) -> Any:
        number = {torch.float32: types.float32, torch.float64: types.float64}[dtype]
        kinds = {Matrix: matrix_type(number), Indices: types.CPointer(types.int64), int: types.int64}
        arguments = types.CPointer(types.Tuple([kinds[kind] for kind in self._kinds]))

        # numba's cache watches one file only, so the name carries a hash of all that the kernel is made from.
        functions: list[Any] = [self._body, *filter(inspect.isfunction, self._body.__globals__.values())]
        sources = {Path(function.__code__.co_filename) for function in functions if "graphmamba" in function.__module__}
        sources |= set(Path(__file__).parent.glob("*.py"))
        digest = hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources))).hexdigest()[:12]
        body = numba.njit(self._body, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
        entry = FunctionType(_entry.__code__, {**globals(), "_body": body})
        entry.__qualname__ = f"{self._body.__name__}_{number}_{digest}"
        compiled = CFunc(entry, ((types.int64, types.int64, arguments), types.void), locals={}, options={})
        with event.install_listener("numba:compile", _Announcer(keep_on_disk(compiled))):
            compiled.compile()
        return compiled


def require_offsets(offsets: Tensor, x: Tensor) -> None:
    """Refuses offsets that do not divide the rows of ``x``. A kernel would leave rows out, or write past the last."""
    if not isinstance(offsets, FakeTensor):
        starts = offsets.numpy()
        falls = np.count_nonzero(starts[1:] < starts[:-1])  # any() takes twice as long, which a small graph feels
        if starts.ndim != 1 or starts[0] != 0 or starts[-1] != x.shape[0] or falls:
            raise ValueError(f"The offsets must rise from 0 to the number of rows, {x.shape[0]}.")


def scratch(like: Tensor, vectors: int) -> Tensor:
    """Working space for ``vectors_at``, a row per block. torch aligns it to 64 bytes, as vectors need."""
    return like.new_empty(thread_count(), vectors * LANES + APART)


def partial_sums(like: Tensor, rows: int, columns: int) -> Tensor:
    """``[blocks, rows, columns]`` zeros: each block sums into its own part, so results are repeatable."""
    return like.new_zeros(thread_count(), rows, columns + max(APART // rows, LANES))[:, :, :columns]
