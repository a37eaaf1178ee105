"""What a study makes of its runs: one table and one figure."""

from collections.abc import Callable

from graphmamba.runs.reports.comparison import Arm, Comparison
from graphmamba.runs.studies.measures.curves import curves, efficiency
from graphmamba.runs.studies.measures.effective_depth import effective_depth
from graphmamba.runs.studies.measures.finding import Finding
from graphmamba.runs.studies.measures.gains import gains
from graphmamba.runs.studies.measures.scores import scores
from graphmamba.runs.studies.measures.smoothness import smoothness
from graphmamba.runs.studies.plan import Cell, Study

MEASURES: dict[str, Callable[[Study, dict[str, Comparison], dict[Cell, Arm]], Finding]] = {
    measure.__name__: measure for measure in (gains, scores, curves, efficiency, smoothness, effective_depth)
}
