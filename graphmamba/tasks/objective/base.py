"""All that training does differently for classes, flags and quantities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from torch import Tensor

from graphmamba.tasks.objective.outputs import UNCALIBRATED, Calibration, Target

Scores = dict[str, float]


@dataclass(eq=False)
class Objective(ABC):
    """The labels of a task, with their loss, scores and baselines. ``outputs`` are a network's ``[rows, names]``.

    Attributes:
        y: A label for each row.
        parts: The rows, or masks, of ``train``, ``val`` and ``test``.
        names: Those of the classes, flags or targets.
        select_by: The score that the config asks to pick the epoch.
        features: Gives the ``[rows, features]`` of a ridge regression. It is called only where one is needed.
        describe: Names a row, for a warning.
        unlabelled: How many rows were left out of ``y`` for want of a label.
        is_users: Whether the labels are a user's. A benchmark is trained as its papers do.
        is_stated: Whether the config names the kind of the labels.
        targets: For quantities, how each is scaled. Those given are of the model that training starts from.
        monitor: The validation score that picks the epoch.
    """

    y: Tensor
    parts: Mapping[str, Tensor]
    names: Sequence[object]
    select_by: str | None = None
    _: KW_ONLY
    features: Callable[[], Tensor] | None = None
    describe: Callable[[int], str] = str
    unlabelled: int = 0
    is_users: bool = True
    is_stated: bool = True
    targets: tuple[Target, ...] | None = None
    monitor: str = field(init=False)

    @abstractmethod
    def __post_init__(self) -> None:
        """Checks the labels, and sets ``monitor`` and ``targets``."""

    @abstractmethod
    def loss(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """The mean over the labels of ``rows``, which are on the CPU wherever ``outputs`` are."""

    def terms(self, rows: Tensor) -> Tensor | int:
        """What weight the ``loss`` of ``rows`` has beside that of other rows."""
        return len(rows)

    @abstractmethod
    def scores(self, outputs: Tensor, part: str, calibration: Calibration = UNCALIBRATED) -> Scores:
        """Of the ``outputs`` for the rows of ``part``, as they would be served."""

    @abstractmethod
    def baselines(self, part: str) -> dict[str, Scores]:
        """The scores of rules that need no network, by name."""

    def calibration(self, outputs: Tensor) -> Calibration:
        """How to serve a network that gives these ``outputs`` on validation."""
        return UNCALIBRATED

    def initial_bias(self) -> Tensor | None:
        """For the output layer, where its own would learn slowly."""
        return None

    @abstractmethod
    def counts(self) -> dict[str, Any]:
        """How many labels each part has, as entries of ``metrics.json``."""

    @abstractmethod
    def remarks(self) -> list[str]:
        """Lines for a run's summary."""

    @abstractmethod
    def warnings(self) -> list[str]:
        """What a user should know of the labels before training starts."""
