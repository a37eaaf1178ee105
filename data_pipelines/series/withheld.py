"""A benchmark for filling gaps."""

from dataclasses import dataclass

from torch import Tensor

from data_pipelines.series.series import Series


@dataclass(frozen=True, kw_only=True)
class WithheldSeries(Series):
    """A benchmark with its own split and its own readings to recover.

    Attributes:
        part: ``[steps]``, each step's place in ``PARTS``.
        withheld: ``[steps, nodes, targets]``: the true readings that ``values`` lacks, and NaN elsewhere.
    """

    part: Tensor
    withheld: Tensor
