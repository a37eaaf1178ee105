"""Looks into a model while it runs."""

from collections.abc import Callable
from contextlib import ExitStack

import torch
from torch import nn


def watch(model: nn.Module, kind: type, hook: Callable[..., None], call: Callable[[], object]) -> None:
    """Runs ``call`` without gradients, with a forward ``hook`` on the model's parts of one ``kind``."""
    with ExitStack() as hooks, torch.no_grad():
        for part in model.modules():
            if isinstance(part, kind):
                hooks.enter_context(part.register_forward_hook(hook))
        call()
