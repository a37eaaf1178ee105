"""The blend in plain torch."""

from torch import Tensor


def blend(first: Tensor, update: Tensor, amount: Tensor) -> Tensor:
    return first[: len(amount)].lerp(update[: len(amount)], amount[:, None])
