import sys

import numpy as np
import pytest

from data_pipelines.errors import DataError
from data_pipelines.series.signals import from_signal
from graphmamba.errors import SettingError
from graphmamba.models.baselines.temporal_package import import_temporal

NAN = np.nan
EDGE = np.array([[0], [1]])
FEATURES = [np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([[5.0, 6.0], [7.0, 8.0]])]
TARGETS = [np.array([10, 20]), np.array([30, 40])]


@pytest.fixture(scope="module")
def temporal():
    try:
        return import_temporal()
    except SettingError as error:
        pytest.skip(str(error))


def test_a_target_lies_one_step_after_its_features(temporal):
    series = from_signal(temporal.StaticGraphTemporalSignal(EDGE, np.array([0.5]), FEATURES, TARGETS))
    expected = [[[NAN, 1, 2], [NAN, 3, 4]], [[10, 5, 6], [20, 7, 8]], [[30, NAN, NAN], [40, NAN, NAN]]]
    np.testing.assert_array_equal(series.values, expected)
    assert (series.num_targets, series.past_targets, series.edges.step) == (1, False, None)
    assert (series.edges.index.tolist(), series.edges.weight.tolist()) == ([[0], [1]], [0.5])


def test_changing_edges_stay_with_their_features_and_none_is_missing(temporal):
    features = [np.arange(8.0).reshape(2, 2, 2), None, np.zeros((2, 2, 2))]
    targets = [None, np.ones((2, 3)), np.ones((2, 3))]
    signal = temporal.DynamicGraphTemporalSignal([EDGE, None, EDGE[::-1]], [None] * 3, features, targets)
    series = from_signal(signal, past_targets=True)
    assert (series.edges.index.tolist(), series.edges.step.tolist()) == ([[0, 1], [1, 0]], [0, 2])
    assert series.values[0, 1, 3:].tolist() == [4, 5, 6, 7]
    assert series.values[1].isnan().all() and series.num_targets == 3 and series.past_targets


def test_static_features_repeat_at_every_snapshot(temporal):
    series = from_signal(temporal.DynamicGraphStaticSignal([EDGE, EDGE], [None, None], FEATURES[0], TARGETS))
    np.testing.assert_array_equal(series.values[:2, :, 1:], [FEATURES[0]] * 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edge_index": np.array([[0], [2]])}, "outside 0 to 1"),
        ({"edge_index": np.array([[0, 1]] * 3)}, r"\[2, edges\]"),
        ({"edge_weight": np.array([-1.0])}, "not below 0"),
        ({"targets": [None, None]}, "no targets"),
        ({"targets": [np.ones(2), np.ones(3)]}, "Snapshot 1: the shape"),
        ({"targets": [np.ones(1), np.ones(1)]}, "features for 2 nodes and targets for 1"),
        ({"targets": [np.ones(2), np.full(2, np.inf)]}, "Snapshot 1 holds an infinite"),
    ],
)
def test_a_faulty_signal_is_refused(temporal, change, message):
    parts = {"edge_index": EDGE, "edge_weight": None, "features": FEATURES, "targets": TARGETS} | change
    with pytest.raises(DataError, match=message):
        from_signal(temporal.StaticGraphTemporalSignal(**parts))


def test_other_objects_are_refused(temporal):
    with pytest.raises(DataError, match="heterogeneous"):
        from_signal(temporal.StaticHeteroGraphTemporalSignal({}, {}, [{}], [{}]))
    with pytest.raises(DataError, match="list is not a PyG Temporal signal"):
        from_signal([])


def test_an_absent_package_says_how_to_install_it_and_leaves_no_stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric_temporal", None)
    with pytest.raises(SettingError, match="pip install --no-deps torch-geometric-temporal"):
        import_temporal()
    assert "torch_sparse" not in sys.modules or sys.modules["torch_sparse"].__spec__ is not None
