"""Runs a sequence model that was written for ``[sequences, steps, channels]`` on packed rows."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import TreeSpec, tree_flatten, tree_unflatten

from graphmamba.errors import SettingError
from graphmamba.nn.block import State
from graphmamba.ops.packing import Packing


class DenseUpdate(nn.Module):
    """Calls ``module(x, state) -> (y, state)``. Sequences of one length go together, so it never sees padding.

    Its state is None, or any nest of tuples, lists and dicts of tensors. Each has a row for each sequence, in which
    zeros mean the start. Outside, that state is flat like any other, so the tasks can store and cut it. If ``forward``
    has an argument ``elapsed``, it gets the ``[sequences, steps]`` times since the steps before: ones for even steps.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module, self.takes_elapsed = module, "elapsed" in inspect.signature(module.forward).parameters
        self._nesting: TreeSpec | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_nesting": None}  # it may not survive pickling, and is found again

    def forward(
        self, x: Tensor, packing: Packing, state: State, keep_state: bool, last_only: bool
    ) -> tuple[Tensor, State]:
        elapsed = None
        if self.takes_elapsed:
            elapsed = x.new_ones(len(x)) if packing.elapsed is None else packing.elapsed.to(x.dtype)
        if packing.steps is None:
            return self._by_length(x, packing.offsets, state, elapsed, keep_state)
        y, state = self._run(x.unflatten(0, (packing.sequences, packing.steps)), state, elapsed, keep_state)
        return y[:, -1] if last_only else y.flatten(0, 1), state

    def _run(self, x: Tensor, state: State, elapsed: Tensor | None, keep_state: bool) -> tuple[Tensor, State]:
        nested = None
        if state and self._nesting is None:  # the state comes from a file, which does not say how it was nested
            with torch.no_grad():
                self._run(x, {}, elapsed, keep_state=True)
        if state and self._nesting is not None:
            nested = tree_unflatten([state.get(key) for key in _keys(self._nesting)], self._nesting)
        result = self.module(x, nested, **({} if elapsed is None else {"elapsed": elapsed.reshape(x.shape[:2])}))
        if not isinstance(result, tuple) or len(result) != 2 or result[0].shape != x.shape:
            raise SettingError(f"{type(self.module).__name__} must return (y, state), with y shaped like its input.")
        return result[0], self._flat(result[1], len(x)) if keep_state else {}

    def _flat(self, nested: Any, sequences: int) -> State:
        leaves, self._nesting = tree_flatten(nested)
        flat = {key: x for key, x in zip(_keys(self._nesting), leaves, strict=True) if x is not None}
        for x in flat.values():
            if not isinstance(x, Tensor) or x.shape[:1] != (sequences,):
                found = f"a tensor of {list(x.shape)}" if isinstance(x, Tensor) else f"a {type(x).__name__}"
                raise SettingError(
                    f"The state of {type(self.module).__name__} holds {found}. It may hold tuples, lists and dicts of "
                    f"tensors, each with the {sequences} sequences on its first axis."
                )
        return flat

    def _by_length(
        self, x: Tensor, offsets: Tensor, before: State, elapsed: Tensor | None, keep_state: bool
    ) -> tuple[Tensor, State]:
        lengths = offsets.diff()
        outputs, rows, states, owners = [x[:0]], [offsets[:0]], [], []
        for length in lengths[lengths > 0].unique().tolist():
            members = (lengths == length).nonzero()[:, 0]
            cells = offsets[members, None] + torch.arange(length, device=x.device)
            start = {key: value[members] for key, value in before.items()}
            y, state = self._run(x[cells], start, None if elapsed is None else elapsed[cells], keep_state)
            outputs.append(y.flatten(0, 1))
            rows.append(cells.flatten())
            states.append(state)
            owners.append(members)
        if len({tuple((key, value.shape[1:]) for key, value in state.items()) for state in states}) > 1:
            raise SettingError(
                f"The state of {type(self.module).__name__} changes its shape with the number of steps. Here the "
                "sequences differ in length, so it must have one size: pad it."
            )
        after = dict(before)
        for key, first in states[0].items() if states else ():
            start_of_all = before[key] if key in before else first.new_zeros(len(lengths), *first.shape[1:])
            after[key] = start_of_all.index_copy(0, torch.cat(owners), torch.cat([state[key] for state in states]))
        return torch.cat(outputs)[torch.cat(rows).argsort()], after


def _keys(nesting: TreeSpec) -> list[str]:
    return ["hidden"] if nesting.is_leaf() else [f"hidden.{place}" for place in range(nesting.num_leaves)]
