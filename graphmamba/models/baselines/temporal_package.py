"""Imports PyG Temporal, which is optional, without the compiled packages that it declares."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from graphmamba.errors import SettingError


def import_temporal() -> ModuleType:
    """Returns the package ``torch_geometric_temporal``."""
    # PyG comes first, so that it does not take the stand-in below for the real torch-sparse.
    from torch_geometric.typing import SparseTensor

    stand_in = ModuleType("torch_sparse")
    vars(stand_in)["SparseTensor"] = SparseTensor  # The one name that PyG Temporal takes from it.
    if find_spec("torch_sparse") is None:
        sys.modules["torch_sparse"] = stand_in
    try:
        return import_module("torch_geometric_temporal")
    except ImportError as error:
        raise SettingError(
            f"This needs PyG Temporal, which cannot be imported ({error}). "
            "Install it with: pip install --no-deps torch-geometric-temporal"
        ) from error
    finally:
        if sys.modules.get("torch_sparse") is stand_in:
            del sys.modules["torch_sparse"]
