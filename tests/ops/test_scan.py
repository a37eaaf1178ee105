import math
import multiprocessing
from itertools import pairwise

import pytest
import torch
from hypothesis import given, strategies as st

from graphmamba.ops import selective_scan
from graphmamba.ops.backends import resolve_backend
from graphmamba.ops.scan.cpu_shares import Shares
from tests import mamba_oracle
from tests.compare import assert_all_close, with_gradients
from tests.ops.gpu_scan_cases import make_inputs, outputs_and_gradients

BOTH = pytest.mark.parametrize("backend", ["reference", "cpu"])


def draw(rows, sequences, channels, states, dtype=torch.float32):
    tensors = {
        "u": torch.randn(*rows, channels),
        "delta": torch.rand(*rows, channels) + 0.01,
        "A": -2 * torch.rand(channels, states) - 0.01,
        "B": torch.randn(*rows, states),
        "C": torch.randn(*rows, states),
        "D": torch.randn(channels),
        "initial_state": torch.randn(sequences, channels, states),
        "elapsed": 2 * torch.rand(rows) + 0.1,
        "gate": torch.randn(*rows, channels),
    }
    return {name: x.to(dtype).requires_grad_() for name, x in tensors.items()}


def plain(sequences, steps, channels, states):
    return list(draw((sequences, steps), sequences, channels, states).values())[:6]


@BOTH
def test_two_steps_worked_by_hand(backend):
    u, delta, B, C = (torch.tensor(x).view(1, 2, 1) for x in ([3.0, 5.0], [1.0, 2.0], [1.0, 0.5], [2.0, 1.0]))
    A, D, initial = torch.tensor([[-math.log(2)]]), torch.tensor([10.0]), torch.tensor([[[4.0]]])
    y, state = selective_scan(u, delta, A, B, C, D, initial, backend)
    # h = 4/2 + 3 = 5, then 5/4 + 2·0.5·5 = 6.25
    assert y.flatten().tolist() == pytest.approx([2 * 5 + 30, 6.25 + 50])
    assert state.item() == pytest.approx(6.25)


@BOTH
@pytest.mark.parametrize("fused", [False, True])
def test_outputs_and_gradients_equal_mamba_ssm(backend, fused):
    inputs = u, delta, A, B, C, D = plain(3, 40, 20, 5)
    z = torch.randn_like(u, requires_grad=True)
    ours = selective_scan(*inputs, backend=backend, gate=z if fused else None, softplus=fused)
    y, state = mamba_oracle.load().selective_scan_ref(
        u.mT, delta.mT, A, B.mT, C.mT, D, z.mT if fused else None, delta_softplus=fused, return_last_state=True
    )
    assert_all_close(with_gradients(ours, [*inputs, z]), with_gradients((y.mT, state), [*inputs, z]), 1e-5)


@BOTH
def test_float64_gradients_match_finite_differences(backend):
    offsets = torch.tensor([0, 2, 2, 37])
    inputs = draw((37,), 3, 2, 2, torch.float64)

    def scan(*tensors):
        return selective_scan(
            **dict(zip(inputs, tensors, strict=True)), offsets=offsets, softplus=True, backend=backend
        )

    assert torch.autograd.gradcheck(scan, tuple(inputs.values()), fast_mode=backend == "reference")


@pytest.mark.parametrize(
    "shape",
    [
        (70_000, 2, 3, 2),
        (4, 1, 1, 1),
        (4, 2, 3, 16),
        (5, 63, 33, 7),
        (2, 5000, 3, 4),
        (0, 4, 3, 2),
        (3, 0, 3, 2),
        (90, 65, 48, 3),
    ],
)
def test_kernel_equals_reference_at_any_size(shape, two_threads):
    inputs = draw(shape[:2], shape[0], *shape[2:])
    ours, expected = (
        with_gradients(selective_scan(**inputs, backend=x), inputs.values()) for x in ("cpu", "reference")
    )
    assert_all_close(ours, expected)


@BOTH
@given(lengths=st.lists(st.integers(0, 70), min_size=1, max_size=4), channels=st.integers(1, 35))
def test_packed_sequences_equal_separate_calls(backend, lengths, channels):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    inputs = draw((sum(lengths),), len(lengths), channels, 3)
    outputs, states = [], []
    for index, (start, stop) in enumerate(pairwise(offsets)):
        one = {name: x if name in "AD" else x[None, start:stop] for name, x in inputs.items()}
        y, state = selective_scan(**one | {"initial_state": inputs["initial_state"][[index]]}, backend="cpu")
        outputs.append(y[0])
        states.append(state)
    packed = with_gradients(selective_scan(**inputs, offsets=offsets, backend=backend), inputs.values())
    assert_all_close(packed, with_gradients((torch.cat(outputs), torch.cat(states)), inputs.values()))


@BOTH
@pytest.mark.parametrize("states", [1, 3, 8])
def test_a_shared_decay_equals_that_decay_repeated_for_each_state(backend, states):
    inputs = draw((3, 40), 3, 20, states) | {"A": (-torch.rand(20, 1)).requires_grad_()}
    repeated = selective_scan(**inputs | {"A": inputs["A"].repeat(1, states)}, backend="reference")
    ours = selective_scan(**inputs, backend=backend)
    assert_all_close(with_gradients(ours, inputs.values()), with_gradients(repeated, inputs.values()))


@pytest.mark.parametrize("threads", [2, 3, 7])
@pytest.mark.parametrize("lengths", [[900], [0, 5, 700, 0, 40, 3], [300, 310, 290]])
def test_threads_that_divide_a_sequence_give_the_result_of_one(threads, lengths, two_threads):
    x, offsets = make_inputs(lengths, 70, 4), torch.tensor([0, *lengths]).cumsum(0)
    torch.set_num_threads(1)
    expected = outputs_and_gradients(x, "cpu")
    torch.set_num_threads(threads)
    found = outputs_and_gradients(x, "cpu")
    assert Shares.of(offsets, 70).joined or threads == len(lengths)
    assert torch.equal(found["y"], expected["y"])
    assert_all_close(found.values(), expected.values(), 1e-5)


@pytest.mark.parametrize("lengths", [[90_000], [12] * 700 + [72_000] + [12] * 800, [12] * 7500])
def test_two_threads_get_as_many_cells_each(lengths, two_threads):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    sequence, tile, _ = Shares.of(offsets, 128).cuts[3:6]
    assert (offsets[sequence] + lengths[sequence] * tile / 8) / 90_000 == pytest.approx(0.5, abs=0.02)


def test_a_huge_later_step_changes_no_bit_of_earlier_outputs():
    """Only a chunk with such a step has its exponents limited."""
    inputs = [x.detach() for x in plain(2, 9, 20, 4)]
    before = selective_scan(*inputs)[0]
    inputs[1][:, -1] = 1e6
    after = selective_scan(*inputs)[0]
    assert torch.equal(before[:, :-1], after[:, :-1])
    assert_all_close([after], selective_scan(*inputs, backend="reference")[:1])


@BOTH
def test_at_length_one_a_has_exactly_no_gradient(backend):
    for steps, is_zero in ((1, True), (2, False)):
        inputs = plain(6, steps, 5, 4)
        (gradient,) = torch.autograd.grad(selective_scan(*inputs, backend=backend)[0].sum(), inputs[2])
        assert bool((gradient == 0).all()) == is_zero


@BOTH
def test_elapsed_time_scales_the_decay_alone(backend):
    one, A = torch.ones(1, 3, 1), torch.tensor([[-0.1]])
    y, _ = selective_scan(one, one, A, one, one, backend=backend, elapsed=torch.tensor([[7.0, 1.0, 9.0]]))
    second = 1 + math.exp(-0.1)
    assert y.flatten().tolist() == pytest.approx([1, second, 1 + second * math.exp(-0.9)])


def test_fast_exponential_is_accurate_over_its_range():
    rates = torch.logspace(-7, 1.9, 4096)[:, None]
    zero, one = torch.zeros(1, 1, 4096), torch.ones(1, 1, 1)
    _, state = selective_scan(zero, zero + 1, -rates, one, one, initial_state=torch.ones(1, 4096, 1))
    error = (state[0].double() / (-rates.double()).exp() - 1).abs()
    assert (error < 4e-7 + 1.5e-7 * rates).all()  # the second term is the rounding of the argument


@pytest.mark.parametrize("name", ["u", "delta", "A", "B", "C", "gate", "elapsed"])
def test_nan_is_not_hidden(name):
    inputs = {key: x.detach() for key, x in draw((2, 3), 2, 4, 2).items()}
    inputs[name].view(-1)[0] = math.nan
    ours, expected = (selective_scan(**inputs, softplus=True, backend=x)[0].isnan() for x in ("cpu", "reference"))
    assert ours.any()
    assert torch.equal(ours, expected)


def test_inputs_may_have_any_strides_and_stay_unchanged():
    wide = torch.randn(4, 6, 30)
    inputs = (
        wide[..., :5],
        wide[..., 5:15:2].abs(),
        -torch.rand(3, 5).T,
        wide[..., 20:23],
        wide[:1, :, 25:28].expand(4, 6, 3),
    )
    before = [x.clone() for x in inputs]
    assert_all_close(selective_scan(*inputs), selective_scan(*before, backend="reference"))
    assert all(map(torch.equal, inputs, before))


def test_auto_takes_the_kernel_on_a_cpu():
    assert resolve_backend("auto", torch.device("cpu")) == "cpu"
    with torch.profiler.profile() as profile:
        selective_scan(*plain(2, 3, 4, 2))
    assert "graphmamba::fused_scan" in {event.name for event in profile.events()}


def test_kernels_leave_the_thread_count_and_denormals_as_they_were(two_threads):
    selective_scan(*plain(300, 8, 32, 4))
    assert torch.get_num_threads() == 2
    assert (torch.full((200_000,), 1e-38) / 100 > 0).all()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_scan(two_threads):
    inputs = [x.detach() for x in plain(300, 8, 32, 4)]
    expected = selective_scan(*inputs)[0].numpy()

    def child():
        torch.set_num_threads(1)  # as a DataLoader's workers do
        assert (selective_scan(*inputs)[0].numpy() == expected).all()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"B": torch.zeros(2, 3, 5)}, r"B must be \[2, 3, 2\]"),
        ({"initial_state": torch.zeros(1, 4, 2)}, "initial_state must be"),
        ({"u": torch.zeros(3, 4)}, "u must be"),
        ({"u": torch.zeros(6, 4), "offsets": torch.tensor([0, 9, 6])}, "offsets must"),
        ({"backend": "cpus"}, 'Did you mean "cpu"'),
    ],
)
def test_wrong_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        selective_scan(**draw((2, 3), 2, 4, 2) | change)
