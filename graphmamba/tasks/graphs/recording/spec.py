"""``task=recording``"""

from typing import Any

from data_pipelines.graphs.pyg import Options
from data_pipelines.recordings.benchmarks import japanese_vowels
from data_pipelines.recordings.generated import waves
from data_pipelines.recordings.labelled import Listed, labelled_recordings
from data_pipelines.recordings.pyg import listed
from data_pipelines.recordings.user_files import read_recordings
from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.datasets import from_python
from graphmamba.tasks.graphs.recording.metadata import RecordingMetadata
from graphmamba.tasks.graphs.recording.model import RecordingClassifier, RecordingSettings
from graphmamba.tasks.graphs.recording.predictor import RecordingPredictor
from graphmamba.tasks.metrics import CLASSIFICATION, REGRESSION
from graphmamba.tasks.spec import TaskSpec


def _pyg(data: Options, graph: Any = None, graphs: Any = None) -> Listed:
    if graph is not None:
        raise SettingError("task=recording takes a list of recordings.")
    return listed(from_python(graph, graphs), data)


SPEC = TaskSpec(
    settings=RecordingSettings,
    datasets={
        "recordings": (read_recordings, labelled_recordings),
        "pyg": (Options, _pyg, labelled_recordings),
        "waves": (waves, labelled_recordings),
        "japanese_vowels": (japanese_vowels, labelled_recordings),
    },
    metadata=RecordingMetadata,
    model=RecordingClassifier,
    training="graphmamba.tasks.graphs.recording.training:RecordingTask",
    predictor=RecordingPredictor,
    metrics=CLASSIFICATION + REGRESSION,
    several_devices=True,
)
