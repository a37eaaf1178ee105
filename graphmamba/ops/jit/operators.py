"""Turns the callers of kernels into differentiable torch operators."""

from collections.abc import Callable
from typing import Any

import torch

from graphmamba.ops.backends import refuse_second_derivative
from graphmamba.ops.uncompiled import uncompiled

_LIBRARY = torch.library.Library("graphmamba", "FRAGMENT")


class _Operator:
    def __init__(self, function: Callable[..., Any]) -> None:
        schema = torch.library.infer_schema(function, mutates_args=(), op_name=function.__name__)
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, uncompiled(function), "CPU")
        self._call = getattr(torch.ops.graphmamba, name).default
        torch.library.register_fake(self._call, function, lib=_LIBRARY)
        self.register_autograd(refuse_second_derivative, lambda ctx, inputs, output: None)

        def backward(ctx: Any, *gradients: Any) -> Any:
            return self._backward(ctx, *gradients)

        def save(ctx: Any, inputs: Any, output: Any) -> None:
            self._save(ctx, inputs, output)

        torch.library.register_autograd(self._call, backward, setup_context=save, lib=_LIBRARY)
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(backward)}
        self._eager: Any = type(name, (torch.autograd.Function,), methods)

    def register_autograd(self, backward: Callable[..., Any], setup_context: Callable[..., None]) -> None:
        self._backward, self._save = backward, setup_context

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return self._call(*arguments)
        # The registered autograd formula does the same, but its detours cost more than a kernel on a small graph.
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            return self._eager.apply(*arguments)
        return self._without_autograd(arguments)

    def _forward(self, ctx: Any, *arguments: Any) -> Any:
        output = self._without_autograd(arguments)
        self._save(ctx, arguments, output)
        return output

    def _without_autograd(self, arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._call(*arguments)


def operator(function: Callable[..., Any]) -> Any:
    """Registers a function that allocates outputs and calls kernels as ``graphmamba::<its name>``.

    Kernels ignore fake tensors, so the same function tells ``torch.compile`` the shapes. The operator refuses to be
    differentiated until ``register_autograd`` says how, which is never for the operator of a backward pass.
    ``torch.library.custom_op`` would import the compiler at the first call, and check the outputs at each.
    """
    return _Operator(function)
