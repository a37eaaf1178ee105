import gc
import os
import socket
import sys

import pytest
import torch
from hypothesis import settings

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # spares the garbage collector the millions of objects that the imports made


def pytest_sessionfinish():
    gc.unfreeze()  # or extension modules report leaks at exit


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("real_data") and not os.environ.get("GRAPHMAMBA_DATA"):
        pytest.skip("needs GRAPHMAMBA_DATA")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def no_network(monkeypatch, tmp_path):
    """Sends every download to a port on this machine where nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        monkeypatch.setattr("data_pipelines.graphs.planetoid.github_url", lambda *parts: f"{address}/{parts[-1]}")
        monkeypatch.setenv("GRAPHMAMBA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("GRAPHMAMBA_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def pictures_only_where_checked(request, monkeypatch):
    """Drawing takes longer than a small run trains."""
    if not request.node.get_closest_marker("draws") and "graphmamba.tasks.forecast.training" in sys.modules:
        for name in ("plot_against_truth", "plot_coverage"):
            monkeypatch.setattr(f"graphmamba.tasks.forecast.training.{name}", lambda *_: None)
