import torch

from graphmamba.nn.ordering import Ordering
from graphmamba.nn.updates import DenseUpdate

KEY, TIME = torch.tensor([7, 2, 7, 7, 2]), torch.tensor([0.0, 1, 3, 4, 9])


class RunningSum(torch.nn.Module):
    def forward(self, x, state):
        y = x.cumsum(1) + (0 if state is None else state[:, None])
        return y, y[:, -1]


def test_rows_are_grouped_by_key_with_the_time_between_them():
    order = Ordering.by(KEY, TIME, previous=torch.tensor([-5.0, -1, -5, -5, -1]))
    assert order.keys.tolist() == [2, 7] and order.packing.offsets.tolist() == [0, 2, 5]
    assert order.index.tolist() == [1, 4, 0, 2, 3] and order.packing.elapsed.tolist() == [2, 8, 5, 3, 1]
    back = order.reversed()
    assert back.index.tolist() == [4, 1, 3, 2, 0] and back.packing.elapsed.tolist() == [0, 8, 0, 1, 3]


def test_an_update_runs_along_each_sequence_and_answers_in_the_order_of_its_input():
    order, update, x = Ordering.by(KEY), DenseUpdate(RunningSum()), 10.0 ** torch.arange(5)[:, None]
    y, state = order.scan(update, x, {})
    assert y[:, 0].tolist() == [1, 10, 101, 1101, 10010]
    assert order.scan(update, x, state)[0][:2, 0].tolist() == [1102, 10020]
    assert order.reversed().scan(update, x)[0][:, 0].tolist() == [1101, 10010, 1100, 1000, 10000]
