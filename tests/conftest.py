import os

import pytest
import torch
from hypothesis import settings

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if item.get_closest_marker("real_data") and not os.environ.get("GRAPHMAMBA_DATA"):
        pytest.skip("needs GRAPHMAMBA_DATA")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
