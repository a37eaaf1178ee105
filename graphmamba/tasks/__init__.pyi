from .events.future_link.model import FutureLinker as FutureLinker
from .events.future_link.predictor import FutureLinkPredictor as FutureLinkPredictor, LinkStream as LinkStream
from .events.labels.model import EventLabeller as EventLabeller, NodeLabeller as NodeLabeller
from .events.labels.streams import EventLabelStream as EventLabelStream, LabelStream as LabelStream
from .events.next_event.model import NextEventModel as NextEventModel
from .events.next_event.predictor import NextEventPredictor as NextEventPredictor, NextEventStream as NextEventStream
from .graphs.graph.model import GraphClassifier as GraphClassifier
from .graphs.graph.predictor import GraphPredictor as GraphPredictor
from .graphs.link.model import Linker as Linker
from .graphs.link.predictor import LinkPredictor as LinkPredictor
from .graphs.node.explaining import NodeExplanation as NodeExplanation
from .graphs.node.model import NodeClassifier as NodeClassifier
from .graphs.node.predictor import NodePredictor as NodePredictor
from .graphs.recording.model import RecordingClassifier as RecordingClassifier
from .graphs.recording.predictor import RecordingPredictor as RecordingPredictor
from .metrics import Metric as Metric
from .registry import task_spec as task_spec
from .series.forecast.explaining import ForecastExplanation as ForecastExplanation
from .series.forecast.model import Forecaster as Forecaster
from .series.forecast.predictor import ForecastPredictor as ForecastPredictor
from .series.forecast.stream import Stream as Stream
from .series.impute.model import Imputer as Imputer
from .series.impute.predictor import ImputePredictor as ImputePredictor
from .series.labels.model import SeriesLabeller as SeriesLabeller
from .serving.predictor import Request as Request
from .spec import (
    Edges as Edges,
    Inputs as Inputs,
    Settings as Settings,
    TaskSpec as TaskSpec,
    build_network as build_network,
)
from .temporal_node import TemporalNodePredictor as TemporalNodePredictor
from .training.task import Setup as Setup, Task as Task
