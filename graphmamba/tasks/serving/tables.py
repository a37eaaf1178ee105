"""The columns of a table of predictions."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor


def numbered(prefix: str, values: Tensor, names: Sequence[object] | None = None) -> dict[str, np.ndarray]:
    return {
        f"{prefix}_{name}": x for name, x in zip(names or range(values.shape[1]), values.cpu().numpy().T, strict=True)
    }
