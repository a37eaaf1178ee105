"""The checked form of a study's config, and the grid that it describes."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveFloat

from graphmamba.errors import SettingError, unknown_choice
from graphmamba.validation import Settings

Seeds = Annotated[int, Field(ge=2, le=1000)]
Level = int | str


class ArmPlan(Settings):
    settings: str = ""
    last_level_only: bool = False


class Contrast(Settings):
    """The gain of ``arm`` over ``against``, at each level that both have."""

    arm: str
    against: str
    primary: bool = False
    claim: str = ""
    predicts: Literal["gain", "loss", "equivalent", "no_gain", "no_loss"] | None = None
    margin: PositiveFloat | None = None


class Case(Settings):
    """A data set. With ``relative``, margins are shares of the score of the arm that is compared against."""

    settings: str
    margin: PositiveFloat
    relative: bool = False
    levels: dict[Level, str] = {}
    arms: dict[str, str] = {}
    search: list[str] | None = None
    seeds: Seeds | None = None
    must_find: Literal["effect", "no_effect"] | None = None


class Cell(NamedTuple):
    case: str
    level: Level | None
    arm: str


class Study(Settings):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    question: str = ""
    settings: str = ""
    seeds: Seeds = 5
    search: list[str] = []
    match_parameters: bool = False
    level_name: str = "level"
    baseline: str
    arms: dict[str, ArmPlan]
    contrasts: dict[str, Contrast] = Field(min_length=1)
    cases: dict[str, Case] = Field(min_length=1)
    run: list[str] | None = None

    def check_names(self) -> None:
        used = [self.baseline, *(arm for case in self.cases.values() for arm in case.arms)]
        used += [arm for contrast in self.contrasts.values() for arm in (contrast.arm, contrast.against)]
        for kind, names, known in (("arm", used, self.arms), ("case", self.run or [], self.cases)):
            for name in names:
                if name not in known:
                    raise unknown_choice(kind, name, known)
        if sum(contrast.primary for contrast in self.contrasts.values()) > 1:
            raise SettingError("A study has one primary contrast at most.")

    @property
    def chosen(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if not self.run or name in self.run}

    def levels(self, case: str) -> list[Level | None]:
        return [*self.cases[case].levels] or [None]

    def cells(self) -> Iterator[Cell]:
        for case in self.chosen:
            for level in self.levels(case):
                for name, arm in self.arms.items():
                    if level == self.levels(case)[-1] or not arm.last_level_only:
                        yield Cell(case, level, name)

    def candidates(self, cell: Cell) -> list[str]:
        own = self.cases[cell.case].search
        return (self.search if own is None else own) or [""]

    def words(self, cell: Cell, *more: str) -> list[str]:
        """A cell's words for the training command. Later ones win."""
        case = self.cases[cell.case]
        level = "" if cell.level is None else case.levels[cell.level]
        texts = self.settings, case.settings, level, self.arms[cell.arm].settings, case.arms.get(cell.arm, ""), *more
        try:
            return [word for text in texts for word in shlex.split(text)]
        except ValueError as error:
            raise SettingError(f"The settings of {cell.case}, {cell.arm} cannot be read: {error}.") from error
