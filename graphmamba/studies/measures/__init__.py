"""What a study makes of its runs: one table and one figure."""

from graphmamba.studies.measures.curves import curves, efficiency
from graphmamba.studies.measures.gains import gains
from graphmamba.studies.measures.graph import graph
from graphmamba.studies.measures.layers import effective_depth, smoothness
from graphmamba.studies.measures.scores import scores

MEASURES = {x.__name__: x for x in (gains, graph, scores, curves, efficiency, smoothness, effective_depth)}
