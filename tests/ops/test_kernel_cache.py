import errno
import os
from unittest import mock

import numba
import pytest

from graphmamba.ops.jit.cache import keep_on_disk
from tests.commands import python

# The convolution's sums have branches between their products, where a compiler that may fuse has the most choice.
CONVOLUTION = """
import hashlib, torch
from graphmamba.ops.conv import causal_conv
torch.manual_seed(0)
inputs = [torch.randn(shape, requires_grad=True) for shape in ((30, 40), (40, 4), 40)]
y = causal_conv(*inputs, torch.tensor([0, 7, 30]), None)
for result in y.detach(), *torch.autograd.grad(y, inputs, torch.randn_like(y)):
    print(hashlib.sha256(result.numpy().tobytes()).hexdigest())
"""


def test_a_kernel_gives_the_same_bits_when_just_compiled_and_when_loaded(tmp_path):
    """numba optimises a kernel once more for its cache, so the process that compiles it runs other machine code."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    compiled, loaded = (python("-c", CONVOLUTION, env=environment).splitlines() for _ in range(2))
    assert any("data saved" in line for line in compiled)
    assert not any("data saved" in line for line in loaded)
    first, second = ([line for line in lines if not line.startswith("[cache]")] for lines in (compiled, loaded))
    assert first == second != []


def doubled(x):
    return 2 * x


def compiled_anew():
    """Compiles as a new process would. Returns whether there is a cache, and whether the code came from it."""
    function = numba.njit(doubled)
    kept = keep_on_disk(function)
    assert function(21) == 42
    return kept, bool(function.stats.cache_hits)


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def with_other_machine_code(data):
    start = data.index(b"doubled") + 600
    return data[:start] + bytes(byte ^ 1 for byte in data[start : start + 8]) + data[start + 8 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-9]),
        ("nbc", lambda data: bytes(len(data))),
        ("nbc", with_other_machine_code),
    ],
)
def test_a_damaged_cache_is_rebuilt(cache_folder, suffix, damage):
    compiled_anew()
    (file,) = cache_folder.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [compiled_anew(), compiled_anew()] == [(True, False), (True, True)]


def test_a_full_disk_does_not_stop_a_kernel(cache_folder):
    with mock.patch("os.replace", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert compiled_anew() == (True, False)
    assert not list(cache_folder.rglob("*.nb*"))


def test_a_kernel_runs_where_no_folder_can_be_written(cache_folder):
    with mock.patch("os.makedirs", side_effect=OSError(errno.EROFS, "Read-only file system")):
        assert compiled_anew() == (False, False)
