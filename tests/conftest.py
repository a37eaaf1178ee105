import copy
import functools
import gc
import os
import socket
import sys

import pytest
import torch
import yaml
from hydra.core.override_parser import overrides_parser
from hypothesis import settings

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # spares the garbage collector the millions of objects that the imports made
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def configs_parsed_once():
    """Over a thousand commands parse the same few files and words, which is much of what a small run costs."""
    load, parser = yaml.load, overrides_parser.OverridesParser
    parse, files, words = parser.parse_rule, {}, {}

    def load_once(stream, Loader):
        if Loader.__name__ != "OmegaConfLoader" or not hasattr(stream, "read"):
            return load(stream, Loader)
        start, text = stream.tell(), stream.read()
        if text not in files:
            stream.seek(start)  # an error then names the file
            files[text] = load(stream, Loader)
        return copy.deepcopy(files[text])

    def parse_once(self, word, rule_name):
        if (word, rule_name) not in words:
            words[word, rule_name] = parse(self, word, rule_name)
        return copy.deepcopy(words[word, rule_name])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(yaml, "load", load_once)
        patch.setattr(parser, "parse_rule", parse_once)
        patch.setattr(overrides_parser, "create_functions", functools.cache(overrides_parser.create_functions))
        yield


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
        monkeypatch.setattr("data_pipelines.graphs.benchmarks.github_url", lambda *parts: f"{address}/{parts[-1]}")
        monkeypatch.setenv("GRAPHMAMBA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.delenv("GRAPHMAMBA_DATA", raising=False)
        yield


@pytest.fixture(autouse=True)
def pictures_only_where_checked(request, monkeypatch):
    """Drawing takes longer than a small run trains."""
    if not request.node.get_closest_marker("draws") and "graphmamba.tasks.series.forecast.training" in sys.modules:
        for name in ("plot_forecasts", "plot_coverage"):
            monkeypatch.setattr(f"graphmamba.tasks.series.forecast.training.{name}", lambda *_: None)
