"""A stand-in for a GPU, which shows tensors that were left on the wrong device.

Every number is computed on the CPU. A tensor that is sent to ``cuda`` has its storage marked, and from then on torch's
rules for two devices hold. It says nothing about CUDA's kernels, speed or memory.
"""

import sys
from contextlib import ExitStack, contextmanager
from traceback import walk_stack
from unittest import mock

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
CROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "reshape_as"}
# The host needs a value, or the size of the result, before it can go on.
WAITS = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "cpu", "equal"),
    *("nonzero", "unique", "unique_consecutive", "bincount", "masked_select", "isin"),
}


def on_gpu(x):
    return x.layout == torch.strided and getattr(x.untyped_storage(), "on_gpu", False)


def marked(result):
    for x in tree_leaves(result):
        if isinstance(x, Tensor) and x.layout == torch.strided:
            x.untyped_storage().on_gpu = True
    return result


def is_gpu(place):
    return on_gpu(place) if isinstance(place, Tensor) else torch.device(place).type == "cuda"


def moved(x, to_gpu):
    return x if on_gpu(x) == to_gpu else marked(x.clone()) if to_gpu else x.clone()


def is_pinned(x):
    return getattr(x.untyped_storage(), "pinned", False)


def waits(name, args, kwargs):
    """Whether the host would wait for the GPU: to read back, or for a copy to it that is not asynchronous."""
    if name in ("tensor", "as_tensor"):
        return is_gpu(kwargs.get("device") or CPU) and not (isinstance(args[0], Tensor) and on_gpu(args[0]))
    if not (args and isinstance(args[0], Tensor)):
        return False
    if name == "to":
        places = [x for x in (*args[1:], kwargs.get("device")) if isinstance(x, str | torch.device | Tensor)]
        is_queued = kwargs.get("non_blocking") and is_pinned(args[0])
        return any(is_gpu(x) != on_gpu(args[0]) for x in places) and not is_queued
    if not on_gpu(args[0]):
        return name == "cuda" or (name in ("copy_", "__setitem__") and is_among(args[1:], on_gpu))
    if name == "repeat_interleave":
        return isinstance(args[:2][-1], Tensor) and "output_size" not in kwargs
    if name in ("__getitem__", "__setitem__", "index_put", "index_put_", "copy_"):
        masked = name != "copy_" and is_among(args[1], lambda x: x.dtype == torch.bool)
        return masked or is_among(args[1:], lambda x: x.dim() > 0 and not on_gpu(x))
    return name in WAITS or name == "new_tensor"


def is_among(arguments, test):
    return any(isinstance(x, Tensor) and test(x) for x in tree_leaves(arguments))


class _TwoDevices(TorchFunctionMode):
    """``waited`` lists the places in the code where the host would have waited."""

    def __init__(self):
        super().__init__()
        self.waited = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        # Clipping asks C++ for its tensors' device, so it only seems to move them to the CPU.
        if waits(name, args, kwargs) and not (name == "to" and "clip_grad" in sys._getframe(1).f_globals["__name__"]):
            caller = next(x for x, _ in walk_stack(sys._getframe(1)) if not x.f_globals["__name__"].startswith("torch"))
            self.waited.append(f"{caller.f_globals['__name__']}.{caller.f_code.co_name}")
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        if name == "__get__":
            return self._attribute(function, *args)
        if name == "pin_memory":
            (pinned := args[0].clone()).untyped_storage().pinned = True
            return pinned
        if name in ("cpu", "cuda"):
            return moved(args[0], name == "cuda")

        place = kwargs.get("device")
        if name == "to" and len(args) > 1 and isinstance(args[1], str | torch.device | Tensor):
            place, args = args[1], (args[0], args[1] if isinstance(args[1], Tensor) else CPU, *args[2:])
        if place is not None:
            result = function(*args, **kwargs | ({"device": CPU} if "device" in kwargs else {}))
            return moved(result, is_gpu(place))

        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor) and x.layout == torch.strided]
        if not any(map(on_gpu, tensors)) or name in CROSS_DEVICES:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):
            # Indices may be on the CPU, and so may what is copied into a slice.
            is_slice = not any(isinstance(x, Tensor) for x in tree_leaves(args[1]))
            tensors = [x for x in args[2:] if isinstance(x, Tensor) and not is_slice]
        elif name == "__setitem__" and not any(isinstance(x, Tensor) for x in tree_leaves(args[1])):
            return function(*args)
        if any(x.dim() > 0 and not on_gpu(x) for x in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device in {name}")
        return marked(function(*args, **kwargs))

    def _attribute(self, getter, x, *rest):
        value = getter(x, *rest)
        if not on_gpu(x):
            return value
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(getter.__self__.__name__, marked(value))


class _Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def _trainer(accelerator, strategy, **options):
    if accelerator == "cuda":
        accelerator, strategy = _Accelerator(), SingleDeviceStrategy(GPU)
    return Trainer(accelerator=accelerator, strategy=strategy, **options)


@contextmanager
def pretend_gpu():
    """Only graphmamba sees the GPU. Lightning and torch are told of none, so that they start no CUDA."""
    replacements = {
        "graphmamba.runs.trainer.gpu_count": lambda: 1,  # first, or its module could import the replacement for good
        "graphmamba.ops.backends.gpu_count": lambda: 1,
        "graphmamba.runs.trainer.Trainer": _trainer,
        "graphmamba.ops.backends._gpu_backend": lambda: "reference",
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        yield stack.enter_context(_TwoDevices())
