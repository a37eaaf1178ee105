"""The columns of a table of predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from torch import Tensor


def numbered(prefix: str, values: Tensor, names: Sequence[object] | None = None) -> dict[str, np.ndarray]:
    return {
        f"{prefix}_{name}": x for name, x in zip(names or range(values.shape[1]), values.cpu().numpy().T, strict=True)
    }


def class_table(nodes: pd.Index, probabilities: Tensor, classes: Sequence[object] | None) -> pd.DataFrame:
    prediction = pd.Index(classes or range(probabilities.shape[1]))[probabilities.argmax(1).cpu().numpy()]
    return pd.DataFrame({"node": nodes, "prediction": prediction} | numbered("probability", probabilities, classes))
