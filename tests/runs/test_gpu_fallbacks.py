"""What happens beside a GPU that cannot be used as it is. All cards here are stand-ins."""

import sys
import sysconfig
import warnings
from pathlib import Path
from subprocess import CalledProcessError
from unittest import mock

import pytest
import torch

import graphmamba
from graphmamba.cli.sweeps import with_one_job_on_a_gpu
from graphmamba.errors import SettingError
from graphmamba.ops import backends
from graphmamba.ops.gpus import runs_on
from graphmamba.runs.config import compose_training
from graphmamba.runs.settings import TrainerSettings
from graphmamba.runs.trainer import build_trainer, on_this_machine
from graphmamba.studies import grid
from graphmamba.studies.plan import Study
from tests.pretend_gpu import pretend_gpu
from tests.tasks.test_contract import EXAMPLES

OLD, NEW = (6, 1), (8, 9)
linux = pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux only")


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities):
        def capability(index):
            warnings.warn("torch's own remark", stacklevel=1)
            return capabilities[index]

        monkeypatch.setattr("torch.cuda.is_available", lambda: True)
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(capabilities))
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: ["sm_75", "sm_86", "sm_90", "compute_90"])
        monkeypatch.setattr("torch.cuda.get_device_capability", capability)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda _: "A card")

    return install


@pytest.fixture(scope="module")
def trainer():
    return TrainerSettings(**compose_training([])["trainer"])


@pytest.mark.parametrize(
    ("code", "runs", "fails"),
    [
        ("sm_86", [(8, 6), (8, 9)], [(8, 0), (7, 5), (9, 0)]),
        ("compute_86", [(8, 6), (9, 0), (12, 0)], [(8, 0), (7, 5)]),
        ("sm_100", [(10, 0), (10, 3)], [(1, 0), (12, 0)]),
        ("compute_90a", [(9, 0)], [(10, 0)]),
        ("compute_100f", [(10, 3)], [(12, 0)]),
        ("gfx90a", [(9, 0)], []),
    ],
)
def test_binaries_run_within_a_major_version_and_ptx_on_all_later_cards(code, runs, fails):
    assert [card for card in runs + fails if runs_on(code, card)] == runs


def test_auto_leaves_a_card_without_kernels_with_one_warning_and_gpu_is_refused(cards, trainer):
    cards(OLD)

    def trained(name):
        return on_this_machine(trainer.model_copy(update={"accelerator": name}), "auto").accelerator

    for choose in (trained, lambda name: backends.choose_device(name).type):
        with pytest.warns(UserWarning, match=r"capability 6\.1.*Using the CPU") as seen:
            assert choose("auto") == choose("cpu") == "cpu"
        assert len(seen) == 1
        with pytest.raises(SettingError, match=r"no kernels for GPU 0, A card.*=cpu"):
            choose("gpu")


def test_an_old_card_beside_a_new_one_is_passed_over(cards, trainer, monkeypatch):
    cards(OLD, NEW)
    assert backends.choose_device("auto") == backends.choose_device("gpu") == torch.device("cuda:1")
    with pytest.raises(SettingError, match="no kernels for GPU 0"):
        backends.choose_device("cuda:0")
    monkeypatch.setattr("graphmamba.runs.trainer.Trainer", dict)
    assert build_trainer(on_this_machine(trainer, "auto"), Path())["devices"] == [1]


@pytest.fixture
def toolchain(monkeypatch, tmp_path):
    """A machine with all that Triton asks for, whose choice of back end is still open."""
    (tmp_path / "Python.h").touch()
    monkeypatch.setattr(sysconfig, "get_paths", lambda *_, **__: {"include": str(tmp_path)})
    monkeypatch.setattr(backends, "_failed_launches", [])
    monkeypatch.setenv("CC", sys.executable)
    for key in ("CPATH", "C_INCLUDE_PATH"):
        monkeypatch.delenv(key, raising=False)
    cached = backends.missing_for_triton, backends._gpu_backend
    for function in cached:
        function.cache_clear()
    yield cached[1]
    for function in cached:
        function.cache_clear()


@linux
@pytest.mark.parametrize("lacking", ["a C compiler", "header files"])
def test_auto_takes_the_reference_where_triton_cannot_build(lacking, toolchain, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "no-such-cc") if "compiler" in lacking else (tmp_path / "Python.h").unlink()
    with pytest.warns(UserWarning, match=lacking):
        assert backends.resolve_backend("auto", torch.device("cuda")) == "reference"


@linux
@pytest.mark.parametrize("d_conv", [1, 4])
def test_a_failed_launch_gives_the_numbers_of_the_reference_and_one_warning(d_conv, toolchain, monkeypatch):
    failing = mock.Mock(side_effect=CalledProcessError(1, "cc"))
    monkeypatch.setattr("graphmamba.ops.scan.triton.scan", failing)
    monkeypatch.setattr("graphmamba.ops.conv.triton.causal_conv", failing)
    x, edges = torch.randn(5, 4, 3), torch.randint(5, (2, 9))

    def output(backend, device):
        torch.manual_seed(0)
        model = graphmamba.GraphMamba(3, 4, history="time", d_conv=d_conv, backend=backend).eval().to(device)
        return model(x.to(device), edges.to(device)).cpu()

    with pretend_gpu(), mock.patch.object(backends, "_gpu_backend", toolchain):
        with pytest.raises(SettingError, match=r"could not be built or launched.*'cc'.*Use backend=auto"):
            output("triton", "cuda")
        failing.side_effect = [torch.OutOfMemoryError(), CalledProcessError(1, "cc")]
        with pytest.raises(torch.OutOfMemoryError):
            output("auto", "cuda")
        with pytest.warns(UserWarning, match="slow torch loop") as seen:
            found = output("auto", "cuda")
    torch.testing.assert_close(found, output("reference", "cpu"))
    assert len(seen) == 1 and failing.call_count == 3


def test_no_explanation_takes_the_gradient_of_cudnns_gru(tmp_path, monkeypatch):
    def forward(gru, x, *more):
        if torch.is_grad_enabled() and not gru.training:
            with_cudnn.append(torch.backends.cudnn.enabled)
        return original(gru, x, *more)

    original, with_cudnn = torch.nn.GRU.forward, []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.nn.GRU, "forward", forward)
    settings = "model.update=gru", "trainer.max_epochs=1", "trainer.progress_bar=false", "plot=false"
    node, forecast = EXAMPLES["node"](), EXAMPLES["forecast"]()
    network = graphmamba.GraphMamba(3, 4, update="gru", num_hops=2)
    for explain in (
        lambda: graphmamba.explain(network, torch.randn(5, 3), torch.randint(5, (2, 9)), node=0),
        lambda: node.fit(*settings, run_dir="node").explain(*node.tables.values(), nodes=["n01"]),
        lambda: forecast.fit(*settings, run_dir="forecast").explain(forecast.tables["data"], nodes=["n01"]),
    ):
        with_cudnn.clear()
        explain()
        assert set(with_cudnn) == {False} and torch.backends.cudnn.enabled


@pytest.mark.parametrize(
    ("card", "jobs", "settings", "expected"),
    [(NEW, -1, "", 1), (NEW, 3, "", 3), (NEW, -1, "trainer.accelerator=cpu", -1), (OLD, -1, "", -1)],
)
def test_one_job_for_each_core_becomes_one_job_on_a_gpu(card, jobs, settings, expected, cards, monkeypatch):
    cards(card)
    monkeypatch.setattr(grid, "_each", lambda function, calls, *_: [function(*call) for call in calls])
    monkeypatch.setattr(grid, "_run_all", run_all := mock.Mock(return_value={}))
    study = Study(name="one", baseline="a", arms={"a": {}}, cases={"b": {"settings": ""}})
    grid.run_grid(study, settings, Path(), jobs, {"name": "csv", "save_model": False})
    assert run_all.call_args.args[2] == expected

    sweep = ["hydra/launcher=joblib", *settings.split(), *[f"hydra.launcher.n_jobs={jobs}"] * (jobs > 0)]
    assert with_one_job_on_a_gpu(sweep) == sweep + ["hydra.launcher.n_jobs=1"] * (expected == 1)
