"""What a study makes of its runs: one table and one figure."""

from graphmamba.studies.measures.curves import curves, efficiency
from graphmamba.studies.measures.gains import gains
from graphmamba.studies.measures.layers import effective_depth, smoothness
from graphmamba.studies.measures.scores import scores

MEASURES = {measure.__name__: measure for measure in (gains, scores, curves, efficiency, smoothness, effective_depth)}
