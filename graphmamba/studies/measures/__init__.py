"""What a study makes of its runs: one table and one figure."""

from collections.abc import Callable

from graphmamba.studies.measures.curves import curves, efficiency
from graphmamba.studies.measures.effective_depth import effective_depth
from graphmamba.studies.measures.finding import Finding
from graphmamba.studies.measures.gains import gains
from graphmamba.studies.measures.scores import scores
from graphmamba.studies.measures.smoothness import smoothness
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison

MEASURES: dict[str, Callable[[Study, dict[str, Comparison], dict[Cell, Arm]], Finding]] = {
    measure.__name__: measure for measure in (gains, scores, curves, efficiency, smoothness, effective_depth)
}
