import pytest
import torch

from data_pipelines.series.generated import NOISE, recall


@pytest.mark.parametrize("remember", [True, False])
def test_a_control_follows_its_rule_but_for_noise(remember):
    series = recall(5, 400, remember=remember)
    held, errors = torch.zeros(5), []
    for now, following in zip(series.values, series.values[1:], strict=False):
        held = now[:, 1].where(now[:, 2] == 1, held * remember)
        errors.append(following[:, 0] - held)
    assert torch.stack(errors).std().item() == pytest.approx(NOISE, rel=0.05)
    assert not series.past_targets
