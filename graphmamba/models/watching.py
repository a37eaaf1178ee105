"""Reads a model's intermediate outputs through forward hooks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from graphmamba.models.network import Tap


def watch(model: nn.Module, kind: type, hook: Callable[..., None], call: Callable[[], object]) -> None:
    """Runs ``call`` without gradients, with a forward ``hook`` on the model's parts of one ``kind``."""
    with ExitStack() as hooks, torch.no_grad():
        for part in model.modules():
            if isinstance(part, kind):
                hooks.enter_context(part.register_forward_hook(hook))
        call()


def taps_of(model: nn.Module) -> list[Tap]:
    return [part for part in model.modules() if isinstance(part, Tap)]


@contextmanager
def layer_outputs(model: nn.Module, nodes: int) -> Iterator[list[Tensor]]:
    """Collects each layer's output on a whole graph, ``[nodes, channels]``: of a history, its last step."""
    outputs: list[Tensor] = []
    with ExitStack() as hooks:
        for tap in taps_of(model):
            hooks.enter_context(
                tap.register_forward_hook(lambda _, __, h: outputs.append(h.unflatten(0, (nodes, -1))[:, -1]))
            )
        yield outputs
