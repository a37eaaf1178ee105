"""numba optimises a kernel once more for its cache, so the process that compiles it runs other machine code."""

import os

from tests.commands import python

BLOCK = """
import hashlib, torch
from graphmamba.nn import Mamba
torch.manual_seed(0)
block, x = Mamba(40), torch.randn(3, 40, 40, requires_grad=True)
y = block(x)
for result in y.detach(), *torch.autograd.grad(y, [x, *block.parameters()], torch.randn_like(y)):
    print(hashlib.sha256(result.numpy().tobytes()).hexdigest())
"""


def test_kernels_give_the_same_bits_when_just_compiled_and_when_loaded(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    compiled, loaded = (python("-c", BLOCK, env=environment).splitlines() for _ in range(2))
    assert any("data saved" in line for line in compiled)
    assert not any("data saved" in line for line in loaded)
    first, second = ([line for line in lines if not line.startswith("[cache]")] for lines in (compiled, loaded))
    assert first == second != []
