"""mamba-ssm's own scan and block, made to run on a CPU so that tests can compare against them."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from types import SimpleNamespace

PACKAGES = ("mamba_ssm", "selective_scan_cuda", "causal_conv1d")


def _take_modules():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in PACKAGES}


@cache
def load():
    """A namespace with ``selective_scan_ref`` and ``Mamba``, both of which compute in float32.

    They are private copies: ``sys.modules`` is left as it was, so an install with CUDA still works.
    """
    spec = PathFinder.find_spec("mamba_ssm")
    if spec is None:
        raise ModuleNotFoundError("The tests compare against mamba-ssm. `make setup` installs it.")
    before = _take_modules()
    try:
        sys.modules.update(
            {
                "mamba_ssm": module_from_spec(spec),  # Not executed: its __init__ imports every GPU kernel.
                "selective_scan_cuda": SimpleNamespace(),
                "mamba_ssm.ops.triton.layer_norm": SimpleNamespace(_layer_norm_fwd=None),
                # None makes an import fail, and without these two the block takes its plain path.
                "causal_conv1d": None,
                "mamba_ssm.ops.triton.selective_state_update": None,
            }
        )
        reference = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_ref
        block = import_module("mamba_ssm.modules.mamba_simple")
    finally:
        _take_modules()
        sys.modules.update(before)
    block.selective_scan_fn = reference
    return SimpleNamespace(selective_scan_ref=reference, Mamba=block.Mamba)
