"""The checked form of a study's config, and the grid that it describes."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PositiveFloat

from graphmamba.errors import SettingError, unknown_choice
from graphmamba.validation import Settings

Seeds = Annotated[int, Field(ge=2, le=1000)]
Level = int | str


class ArmPlan(Settings):
    """One alternative of a study. ``published`` is the backbone and the method under which the SDF paper lists it."""

    settings: str = ""
    last_level_only: bool = False
    search: list[str] | None = None
    published: list[str] | None = Field(None, min_length=2, max_length=2)


class Contrast(Settings):
    """The gain of ``arm`` over ``against``, at each level that both have."""

    arm: str
    against: str
    primary: bool = False
    claim: str = ""
    predicts: Literal["gain", "loss", "equivalent", "no_gain", "no_loss"] | None = None
    margin: PositiveFloat | None = None


class Case(Settings):
    """A data set. With ``relative``, margins are shares of the score of the arm that is compared against.

    ``primary`` and ``level_name`` take the place of the study's, and ``arm_levels`` that of ``last_level_only``.
    """

    settings: str
    margin: PositiveFloat | None = None
    relative: bool = False
    levels: dict[Level, str] = {}
    arms: dict[str, str] = {}
    only: list[str] | None = None
    arm_levels: dict[str, list[Level]] = {}
    primary: str | None = None
    level_name: str | None = None
    title: str | None = None
    search: list[str] | None = None
    seeds: Seeds | None = None
    must_find: Literal["effect", "no_effect"] | None = None


class Cell(NamedTuple):
    """One combination of the study's grid. It is trained once for each seed."""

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
    measure: Literal["gains", "graph", "scores", "curves", "smoothness", "efficiency", "effective_depth"] = "gains"
    intervals: Literal["seeds", "seeds_and_data"] = "seeds"
    published: Literal["by_depth", "best_depth", "missing_features"] | None = None
    contrasts: dict[str, Contrast] = {}
    cases: dict[str, Case] = Field(min_length=1)
    run: list[str] | None = None

    def check_names(self) -> None:
        cases = self.chosen.values()
        used = [self.baseline, *(arm for case in cases for arm in (*case.arms, *case.arm_levels, *(case.only or ())))]
        used += [arm for contrast in self.contrasts.values() for arm in (contrast.arm, contrast.against)]
        named: list[tuple[str, Any, Any]] = [("arm", used, self.arms), ("case", self.run or [], self.cases)]
        named += [("contrast", [case.primary], self.contrasts) for case in cases if case.primary]
        named += [("level", map(str, x), [*map(str, case.levels)]) for case in cases for x in case.arm_levels.values()]
        for kind, names, known in named:
            for name in names:
                if name not in known:
                    raise unknown_choice(kind, name, known)
        if (self.measure in ("gains", "graph")) != bool(self.contrasts):
            raise SettingError("A study needs contrasts if its measure is gains or graph, and takes none otherwise.")
        if self.contrasts and (bare := [name for name, case in self.cases.items() if case.margin is None]):
            raise SettingError(f'The option "study.cases.{bare[0]}.margin" is missing.')
        if sum(contrast.primary for contrast in self.contrasts.values()) > 1:
            raise SettingError("A study has one primary contrast at most.")

    @property
    def chosen(self) -> dict[str, Case]:
        return {name: case for name, case in self.cases.items() if not self.run or name in self.run}

    def levels(self, case: str) -> list[Level | None]:
        return [*self.cases[case].levels] or [None]

    def level_name_of(self, case: str) -> str:
        return self.cases[case].level_name or self.level_name

    def at_level(self, cell: Cell) -> str:
        """What a title says of a cell's level, such as ``, layers 16``."""
        return "" if cell.level is None else f", {self.level_name_of(cell.case)} {cell.level}"

    def primary_of(self, case: str) -> Contrast | None:
        name = self.cases[case].primary
        return self.contrasts[name] if name else next((x for x in self.contrasts.values() if x.primary), None)

    def cells(self) -> Iterator[Cell]:
        for case, plan in self.chosen.items():
            levels = self.levels(case)
            for level in levels:
                for name, arm in self.arms.items():
                    own = plan.arm_levels.get(name, levels[-1:] if arm.last_level_only else levels)
                    if str(level) in map(str, own) and name in (plan.only or self.arms):
                        yield Cell(case, level, name)

    def candidates(self, cell: Cell) -> list[str]:
        searches = self.arms[cell.arm].search, self.cases[cell.case].search, self.search
        return next(search for search in searches if search is not None) or [""]

    def overrides(self, cell: Cell, *more: str) -> list[str]:
        """A cell's overrides for the training command. Later ones win."""
        case = self.cases[cell.case]
        level = "" if cell.level is None else case.levels[cell.level]
        texts = self.settings, case.settings, level, self.arms[cell.arm].settings, case.arms.get(cell.arm, ""), *more
        try:
            return [item for text in texts for item in shlex.split(text)]
        except ValueError as error:
            raise SettingError(f"The settings of {cell.case}, {cell.arm} cannot be read: {error}.") from error
