import math

import pytest
import torch

from data_pipelines.influence import softly_bounded


def test_usual_values_are_unchanged_and_far_ones_keep_their_order():
    x = torch.tensor([-1e30, -999, -2, 0.3, 5, 5000, 9000, 1e30], dtype=torch.float64)
    bounded = softly_bounded(x, -2, 5)
    assert bounded[2:5].tolist() == [-2, 0.3, 5]
    assert (bounded.diff() > 0).all()
    assert bounded[5] == pytest.approx(5 + math.log(2 * 4995), rel=1e-6)
    assert bounded.abs().max() < 80


def test_the_slope_is_one_on_both_sides_of_an_end():
    x = torch.tensor([4.999, 5, 5.001], dtype=torch.float64, requires_grad=True)
    softly_bounded(x, -2, 5, unit=3).sum().backward()
    assert x.grad.tolist() == pytest.approx([1, 1, 1], abs=1e-5)
