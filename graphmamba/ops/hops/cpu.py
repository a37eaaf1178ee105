"""Blended propagation with one pass over memory per hop, each way."""

from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, at, load, put, store, total, zeros
from graphmamba.ops.propagate.cpu import row_product


@Kernel
def hop_forward(
    block: int, blocks: int,
    x: Matrix, previous: Matrix, amount: Matrix, offsets: Indices, columns: Indices, values: Matrix,
    h: Matrix, out: Matrix,
) -> None:  # fmt: skip
    for row in share(offsets, h.rows, block, blocks):
        p = at(amount, 0, row)
        for pair in range(0, x.columns, 2 * LANES):
            spread = row_product(previous, offsets, columns, values, row, pair)
            for half in range(2):
                column = pair + half * LANES
                if column < x.columns:
                    start = load(x, row, column)
                    value = start + p * (spread[half] - start)
                    store(h, row, column, value)
                    if row < out.rows:
                        store(out, row, column, value)


@Kernel
def hop_backward(
    block: int, blocks: int,
    x: Matrix, h: Matrix, amount: Matrix, offsets: Indices, rows: Indices, values: Matrix,
    d_out: Matrix, d_next: Matrix, d_spread: Matrix, d_x: Matrix, d_logit: Matrix,
) -> None:  # fmt: skip
    for row in share(offsets, h.rows, block, blocks):
        p, products = at(amount, 0, row), zeros(x)
        for pair in range(0, x.columns, 2 * LANES):
            gathered = row_product(d_next, offsets, rows, values, row, pair)
            for half in range(2):
                column = pair + half * LANES
                if column < x.columns:
                    d_h = gathered[half]
                    if row < d_out.rows:
                        d_h += load(d_out, row, column)
                    products += d_h * (load(h, row, column) - load(x, row, column))
                    store(d_spread, row, column, p * d_h)
                    add_to(d_x, row, column, d_h - p * d_h)
        # h − x already holds the factor p of the sigmoid's slope.
        put(d_logit, 0, row, (1 - p) * total(products))


@operator
def fused_hops(
    x: Tensor, logits: Tensor, values: Tensor, offsets: Tensor, columns: Tensor,
    values_t: Tensor | None, offsets_t: Tensor | None, columns_t: Tensor | None, sizes: list[int],
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Returns the hops, and for a backward pass, if one can follow, the rows of all but hop 0."""
    out, amounts = x.new_empty(sizes[-1], len(sizes), x.shape[1]), logits.sigmoid()
    saved = x.new_empty(0 if offsets_t is None else sum(sizes[1:]), x.shape[1])
    out[:, 0] = x[: sizes[-1]]
    previous, start = x, 0
    for hop, size in enumerate(sizes[1:]):
        h = x.new_empty(size, x.shape[1]) if offsets_t is None else saved[start : start + size]
        hop_forward(x, previous, amounts[hop], offsets, columns, values, h, out[:, hop + 1])
        previous, start = h, start + size
    return out, saved


@backward_of(fused_hops, outputs=("out", "saved"))
@operator
def fused_hops_backward(
    x: Tensor, logits: Tensor, values_t: Tensor, offsets_t: Tensor, columns_t: Tensor,
    saved: Tensor, sizes: list[int], d_out: Tensor,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    # Hop 0 is x itself: a hop whose amount is 0.
    hops, amounts = [x, *saved.split(sizes[1:])], [x.new_zeros(x.shape[0]), *logits.sigmoid()]
    d_x, d_logits = x.new_zeros(x.shape), x.new_zeros(logits.shape)
    # Hops grow on the way back, so the rows that a later hop did not have are still zero when they are read.
    d_next, d_spread = x.new_zeros(x.shape), x.new_zeros(x.shape)
    for hop in reversed(range(len(sizes))):
        d_logit = d_logits[hop - 1] if hop else x.new_empty(x.shape[0])
        h, amount = hops[hop], amounts[hop]
        hop_backward(x, h, amount, offsets_t, columns_t, values_t, d_out[:, hop], d_next, d_spread, d_x, d_logit)
        d_next, d_spread = d_spread, d_next
    return d_x, d_logits
