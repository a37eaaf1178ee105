"""Runs a compiled kernel's blocks on torch's threads, and divides rows among the blocks."""

import os
import platform
import sys
import threading
from functools import cache
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from graphmamba.ops.jit.cache import keep_on_disk
from graphmamba.ops.jit.vectors import INT32, call_llvm

_pool_lock = threading.Lock()  # numba's fallback pool aborts when two threads enter it
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def thread_count() -> int:
    """torch's thread count; 1 in a forked child, where OpenMP's pool is gone."""
    return 1 if _forked else torch.get_num_threads()


@intrinsic
def _call(typing: Any, kernel: Any, block: Any, blocks: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [values[0].type] * 3)
        builder.call(builder.inttoptr(values[0], function.as_pointer()), values[1:])

    return types.void(*[types.int64] * 4), emit


# The one parallel loop. It takes the kernel by address, because numba is slow to compile such loops.
@numba.njit(parallel=True, nogil=True)
def _run(kernel: int, blocks: int, arguments: int) -> None:
    for block in numba.prange(blocks):
        _call(kernel, block, blocks, arguments)


keep_on_disk(_run)


@cache
def _start_pool() -> None:
    if "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ:
        # OpenMP shares torch's pool. A second pool would compete with torch's spinning threads.
        # On macOS numba cannot find torch's copy of OpenMP, and a second copy aborts the process.
        layers = ["tbb", "workqueue", "omp"] if sys.platform == "darwin" else ["omp", "tbb", "workqueue"]
        numba.config.THREADING_LAYER_PRIORITY = layers
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)  # numba's start-up resets it


def run_blocks(kernel: int, blocks: int, arguments: int) -> None:
    with _pool_lock:
        _start_pool()
        before = numba.get_num_threads()
        numba.set_num_threads(min(blocks, numba.config.NUMBA_NUM_THREADS))
        _run(kernel, blocks, arguments)
        numba.set_num_threads(before)


@intrinsic
def swap_float_mode(typing: Any, mode: Any) -> Any:
    """Sets x86's float control word on this thread, and returns the former one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return arguments[0]
        old, new = cgutils.alloca_once(builder, INT32), cgutils.alloca_once_value(builder, arguments[0])
        call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), old)
        call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), new)
        return builder.load(old)

    return types.int32(types.int32), emit


@register_jitable
def even_share(count: int, block: int, blocks: int) -> range:
    return range(count * block // blocks, count * (block + 1) // blocks)


@register_jitable
def _cut(offsets: Any, count: int, block: int, blocks: int) -> int:
    goal = (offsets[count] + count) * block // blocks
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if offsets[middle] + middle < goal:
            low = middle + 1
        else:
            high = middle
    return low


@register_jitable
def segment_of(offsets: Any, count: int, row: int) -> int:
    """Which of ``count`` segments holds a row."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if offsets[middle + 1] <= row:
            low = middle + 1
        else:
            high = middle
    return low


@register_jitable
def share(offsets: Any, count: int, block: int, blocks: int) -> range:
    """One block's part of ``count`` segments, cut so that all parts hold about as many rows."""
    return range(_cut(offsets, count, block, blocks), _cut(offsets, count, block + 1, blocks))
