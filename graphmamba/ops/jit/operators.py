"""Turns the callers of kernels into differentiable torch operators."""

import inspect
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from graphmamba.ops.backends import refuse_second_derivative
from graphmamba.ops.uncompiled import uncompiled

_LIBRARY = torch.library.Library("graphmamba", "FRAGMENT")


class _Operator:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.__signature__ = inspect.signature(function)
        schema = torch.library.infer_schema(function, mutates_args=(), op_name=function.__name__)
        name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        _LIBRARY.impl(name, uncompiled(function), "CPU")
        self._call = getattr(torch.ops.graphmamba, name).default
        torch.library.register_fake(self._call, function, lib=_LIBRARY)
        self.save: Callable[..., None] = lambda ctx, inputs, output: None
        self.backward: Callable[..., Any] = refuse_second_derivative

        def backward(ctx: Any, *gradients: Any) -> Any:
            return self.backward(ctx, *gradients)

        def save(ctx: Any, inputs: Any, output: Any) -> None:
            self.save(ctx, inputs, output)

        torch.library.register_autograd(self._call, backward, setup_context=save, lib=_LIBRARY)
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(backward)}
        self._eager: Any = type(name, (torch.autograd.Function,), methods)

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            return self._call(*arguments)
        # The registered autograd formula does the same, but its detours cost more than a kernel on a small graph.
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
            return self._eager.apply(*arguments)
        return self._without_autograd(arguments)

    def _forward(self, ctx: Any, *arguments: Any) -> Any:
        output = self._without_autograd(arguments)
        self.save(ctx, arguments, output)
        return output

    def _without_autograd(self, arguments: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._call(*arguments)


def operator(function: Callable[..., Any]) -> Any:
    """Registers a function that allocates outputs and calls kernels as ``graphmamba::<its name>``.

    Kernels ignore fake tensors, so the same function tells ``torch.compile`` the shapes. The operator refuses to be
    differentiated until ``backward_of`` says how, which is never for the operator of a backward pass.
    ``torch.library.custom_op`` would import the compiler at the first call, and check the outputs at each.
    """
    return _Operator(function)


def backward_of(forward: _Operator, outputs: Sequence[str] = ("y",)) -> Callable[[Callable[..., Any]], Any]:
    """Decorates the backward pass of an operator whose results are called ``outputs``. What it names is saved for it.

    It takes any of the operator's arguments and outputs, tensors first, and then ``d_<output>`` for the leading
    outputs. It returns the gradients of the leading arguments. Further outputs only serve the backward pass. Where
    there are such, a gradient that never came is None, because torch would fill in zeros for all outputs or for none.
    """

    def register(function: Callable[..., Any]) -> Any:
        names, taken = [*inspect.signature(forward).parameters, *outputs], inspect.signature(function).parameters
        saved = {names.index(name): x.annotation for name, x in taken.items() if name in names}
        tensors = [place for place, kind in saved.items() if kind in (Tensor, Tensor | None)]
        constants = [place for place in saved if place not in tensors]
        differentiable = len(taken) - len(saved)

        def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            values = (*inputs, *output) if len(outputs) > 1 else (*inputs, output)
            ctx.save_for_backward(*[values[place] for place in tensors])
            ctx.constants = [values[place] for place in constants]
            if differentiable < len(outputs):
                ctx.mark_non_differentiable(*output[differentiable:])
                ctx.set_materialize_grads(False)

        def backward(ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
            found: Any = ()
            if any(gradient is not None for gradient in incoming):
                found = function(*ctx.saved_tensors, *ctx.constants, *incoming[:differentiable])
            pairs = zip_longest([found] if isinstance(found, Tensor) else found, ctx.needs_input_grad)
            return tuple([gradient if is_needed else None for gradient, is_needed in pairs])

        forward.save, forward.backward = save, backward
        return function

    return register
