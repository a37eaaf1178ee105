"""numba optimises a kernel once more for its cache, so the process that compiles it runs other machine code."""

import os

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
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    compiled, loaded = (python("-c", CONVOLUTION, env=environment).splitlines() for _ in range(2))
    assert any("data saved" in line for line in compiled)
    assert not any("data saved" in line for line in loaded)
    first, second = ([line for line in lines if not line.startswith("[cache]")] for lines in (compiled, loaded))
    assert first == second != []
