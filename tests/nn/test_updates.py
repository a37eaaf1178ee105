import pytest
import torch

from graphmamba.nn.updates import UpdateSettings, build_update
from graphmamba.ops.packing import Packing


@pytest.mark.parametrize("carried", [False, True])
def test_a_gru_on_uneven_sequences_equals_torchs_on_each_alone(carried):
    torch.manual_seed(0)
    update, offsets = build_update("gru", UpdateSettings(3, {}, False, "auto"), {}), [0, 2, 2, 9, 10, 12]
    x, before = torch.randn(12, 3), torch.randn(5, 3) * carried
    y, state = update(x, Packing(torch.tensor(offsets)), {"hidden": before} if carried else {}, True, False)
    torch.testing.assert_close(state["hidden"][1], before[1])
    for index in (0, 2, 3, 4):
        rows = slice(*offsets[index : index + 2])
        alone, final = update.module.gru(x[rows], before[index, None])
        torch.testing.assert_close((y[rows], state["hidden"][index]), (update.module.output(alone), final[0]))
