"""A saved model of whole recordings, as users call it."""

from typing import Any

import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.recordings.collection import Recordings
from data_pipelines.recordings.labelled import recordings_like
from data_pipelines.recordings.pyg import from_pyg
from data_pipelines.recordings.user_files import read_recordings_like
from data_pipelines.tables.reading import Sources, is_table
from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.predictor import training_data
from graphmamba.tasks.graphs.recording.model import RecordingClassifier
from graphmamba.tasks.objective.outputs import label_table
from graphmamba.tasks.serving.predictor import Predictor, Request
from graphmamba.validation import parse


class RecordingPredictor(Predictor):
    """``task=recording``."""

    model: RecordingClassifier
    options = ("series", "edges")

    def predict(self, recordings: Any, edges: Sources | None = None, **reading: Any) -> pd.DataFrame:
        """A row for each recording, with ``prediction`` and ``probability_<class>``. No other recording changes it.

        Flags give the probabilities alone. Regression gives ``prediction`` alone, or for several targets
        ``prediction_<target>``.

        Args:
            recordings: A table of readings, as a DataFrame or a file, whose names the column ``recording`` lists in
                order. Or a list of PyG ``Data``, which the column ``graph`` numbers.
            edges: Those of a table. None takes the edges that the recordings of training shared.
            **reading: How to read a table, such as ``time_column`` or ``missing_values``.
        """
        if is_table(recordings):
            missing = reading.pop("missing_values", self.reading.get("missing_values"))
            missing = parse(list[float] | None, missing, "dataset.missing_values")
            format, directed = self.table_format(reading), self.reading.get("directed", True)
            return self._scores(read_recordings_like(recordings, edges, self.model.metadata, format, directed, missing))
        if edges is not None or reading:
            raise DataError(f"{next(iter(reading), 'edges')} is for a table, and these are PyG's Data. Leave it out.")
        members = recordings.to_data_list() if hasattr(recordings, "to_data_list") else recordings
        given = from_pyg([members] if hasattr(members, "to_dict") else list(members))
        return self._scores(recordings_like(given, self.model.metadata))

    def answer(self, request: Request) -> tuple[pd.DataFrame, str]:
        dataset = (request.training or {}).get("dataset", {})
        if request.series:
            table = self.predict(request.series, request.edges, **request.dataset)
        elif dataset.get("series"):
            table = self.predict(dataset["series"], request.edges or dataset["edges"], **request.dataset)
        elif request.edges or dataset.get("name") in (None, "recordings", "pyg"):
            raise SettingError(f"{request.run_dir} needs the recordings to score. Give series=<file>.")
        else:
            table = self._scores(training_data(request)[0].graphs)
        return table, f"{len(table):,} rows"

    @torch.no_grad()
    def _scores(self, recordings: Recordings) -> pd.DataFrame:
        outputs = self.model.logits(recordings, torch.arange(len(recordings)))
        keys = {"graph": range(len(recordings))} if recordings.names is None else {"recording": recordings.names}
        return pd.DataFrame(keys).join(label_table(outputs, self.model.metadata, recordings.summaries))
