"""Reads what passes through a model's parts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from graphmamba.models.network import LayerOutput


def parts_of(model: nn.Module, kind: type) -> list[nn.Module]:
    return [part for part in model.modules() if isinstance(part, kind)]


@contextmanager
def forward_hook(parts: Iterable[nn.Module], hook: Callable[..., None]) -> Iterator[None]:
    """Calls ``hook(part, arguments, output)`` after each call of one of ``parts``."""
    with ExitStack() as hooks:
        for part in parts:
            hooks.enter_context(part.register_forward_hook(hook))
        yield


def shows_layers(model: nn.Module) -> bool:
    """Whether ``layer_outputs`` can read it."""
    return bool(parts_of(model, LayerOutput))


@contextmanager
def layer_outputs(model: nn.Module, nodes: int) -> Iterator[list[Tensor]]:
    """Collects each layer's output on a whole graph, ``[nodes, channels]``: of a history, its last step."""
    outputs: list[Tensor] = []

    def collect(part: nn.Module, arguments: tuple[Tensor], h: Tensor) -> None:
        outputs.append(h.unflatten(0, (nodes, -1))[:, -1])

    with forward_hook(parts_of(model, LayerOutput), collect):
        yield outputs
