"""Chooses between an operator's fused kernel and its plain reference."""

import os
import re
import shutil
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from graphmamba.errors import SettingError, describe, unknown_choice
from graphmamba.ops.gpus import usable_gpus, without_kernels

GPU_BACKENDS = ("triton", "mamba_ssm")
BACKENDS = ("auto", "reference", "cpu", *GPU_BACKENDS)
OTHER_BUILD = "install a build of torch for that card"
T = TypeVar("T")
_failed_launches: list[str] = []


@cache
def missing_for_triton() -> str | None:
    """What Triton lacks here, if anything. It builds a small C module to launch its kernels."""
    if find_spec("triton") is None:
        return "Triton (pip install triton)"
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "a C compiler (gcc, clang, or one that CC names)"
    # Triton looks where Debian's own scheme does not.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    searched = [place for key in ("CPATH", "C_INCLUDE_PATH") for place in os.environ.get(key, "").split(os.pathsep)]
    if not any(Path(place, "Python.h").is_file() for place in (sysconfig.get_paths(scheme)["include"], *searched)):
        return "Python's header files (Python.h, which Debian has in python3-dev)"
    return None


@cache
def _gpu_backend() -> str:
    missing = missing_for_triton()
    if missing is None and not _failed_launches:
        return "triton"
    cause = f"needs {missing}" if missing else f"could not be built or launched ({_failed_launches[0]})"
    warnings.warn(f"The scan runs as a slow torch loop, because its GPU kernel {cause}.", stacklevel=1)
    return "reference"


def triton_or_reference(backend: str, x: Tensor, kernel: Callable[[], T], reference: Callable[[], T]) -> T:
    """What ``kernel`` returns. If Triton fails on the GPU of ``x``, ``auto`` means the reference from then on.

    Only a launch shows whether the compiler works, the driver's library is found, and Triton knows the card.
    """
    if x.is_cuda and (missing := missing_for_triton()):
        raise SettingError(f"backend=triton needs {missing}. Use backend=auto to run without it.")
    try:
        return kernel()
    except (SettingError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        if not x.is_cuda:
            raise
        cause = describe(error)[:300]
        if backend != "auto":
            raise SettingError(f"backend=triton could not be built or launched ({cause}). Use backend=auto.") from error
        _failed_launches.append(cause)
    _gpu_backend.cache_clear()
    _gpu_backend()
    return reference()


def gpu_count() -> int:
    """torch counts a GPU even where its driver is too old to use."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str | torch.device) -> torch.device:
    """The device that ``cpu``, ``gpu``, ``auto``, ``cuda`` or ``cuda:<number>`` stands for on this machine."""
    if (name := str(name)) == "cpu":
        return torch.device(name)
    if (match := re.fullmatch(r"auto|gpu|cuda(?::(0|[1-9][0-9]*))?", name)) is None:
        raise unknown_choice("device", name, ("auto", "cpu", "gpu"), ", or one GPU, such as cuda:1")
    if int(match[1] or 0) >= (gpus := gpu_count()):
        if name == "auto":
            return torch.device("cpu")
        raise SettingError(
            f"There is no device {name}: torch {torch.__version__} finds {gpus} GPU(s). Use device=cpu, or install a "
            "CUDA build of torch."
        )
    if match[1] is not None:
        if (cause := without_kernels(int(match[1]))) is None:
            return torch.device(name)
    else:
        usable, cause = usable_gpus(gpus)
        if usable:
            return torch.device("cuda") if cause is None else torch.device("cuda", usable[0])
    if name != "auto":
        raise SettingError(f"{cause}. Use device=cpu, or {OTHER_BUILD}.")
    warnings.warn(f"{cause}. Using the CPU; for the GPU, {OTHER_BUILD}.", stacklevel=1)
    return torch.device("cpu")


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise unknown_choice("backend", backend, BACKENDS)
    return backend


def resolve_backend(backend: str, device: torch.device) -> str:
    """The back end of the scan that ``backend`` stands for on ``device``."""
    if check_backend(backend) == "cpu" and device.type != "cpu":
        raise SettingError(f"backend=cpu cannot read tensors on {device}. Use backend=auto.")
    if backend != "auto":
        return backend
    if device.type == "cpu":
        return "cpu"
    return _gpu_backend() if device.type == "cuda" else "reference"


def is_transformed() -> bool:
    """Whether forward-mode differentiation or a ``torch.func`` transform is under way.

    Only the references follow those. torch would give a kernel's output no tangent, and not say so.
    """
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def refuse_second_derivative(*_: Any) -> NoReturn:
    raise RuntimeError('The fused kernels have no second derivative. Pass backend="reference", which has one.')


def is_fused(x: Tensor, backend: str = "auto") -> bool:
    """Whether the operators around the scan use their CPU kernels on ``x``."""
    return x.device.type == "cpu" and backend != "reference" and not is_transformed()


def is_on_gpu(x: Tensor, backend: str = "auto") -> bool:
    """Whether the operators around the scan take their GPU path on ``x``."""
    return x.is_cuda and backend != "reference" and not is_transformed()


def working_dtype(x: Tensor) -> torch.dtype:
    """Operators compute in float32, under autocast too, unless they are given float64."""
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def holds_integers(x: Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)


def as_real(x: Tensor, dtype: torch.dtype, name: str = "an input") -> Tensor:
    """``x.to(dtype)``, which by itself would drop an imaginary part."""
    if x.is_complex():
        raise ValueError(f"The operators take real numbers only, but {name} is {x.dtype}.")
    return x if x.dtype == dtype else x.to(dtype)


def in_working_dtype(x: Tensor, *others: Tensor | None) -> list[Any]:
    """All of an operator's tensors in the ``working_dtype`` of the first."""
    dtype = working_dtype(x)
    return [None if each is None else as_real(each, dtype) for each in (x, *others)]


def like_input(y: Tensor, x: Tensor) -> Tensor:
    """A result ``y`` in the type of the input ``x``, unless that would round it to whole numbers."""
    return y.to(x.dtype) if y.dtype != x.dtype and x.is_floating_point() else y


def like_input_outside_autocast(y: Tensor, x: Tensor) -> Tensor:
    """``like_input`` for a result that autocast keeps in float32, as it does torch's own normalisations."""
    return y if y.dtype == x.dtype or torch.is_autocast_enabled(x.device.type) else like_input(y, x)


def require_shape(name: str, x: Tensor | None, *shape: int) -> None:
    """The kernels check no bounds, so a tensor of another size would be read past its end."""
    if x is not None and x.shape != shape:
        raise ValueError(f"{name} must be {list(shape)}, not {list(x.shape)}.")


@contextmanager
def full_precision(x: Tensor) -> Iterator[None]:
    with torch.autocast(x.device.type, enabled=False):
        yield
