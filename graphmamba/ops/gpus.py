"""Which of the machine's GPUs this build of torch can use."""

import re
import warnings

import torch


def runs_on(code: str, capability: tuple[int, int]) -> bool:
    """Whether code for an architecture such as ``sm_86`` or ``compute_90`` runs on a card.

    A binary, ``sm``, runs on later cards of its major version. PTX, ``compute``, is compiled for any later card. The
    suffix ``a`` ties either to one architecture, and ``f`` to its major version. Other makers' code is not judged.
    """
    if (match := re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", code)) is None:
        return True
    built = int(match[2]), int(match[3])
    if match[4] == "a":
        return capability == built
    return capability >= built and (capability[0] == built[0] or (match[1] == "compute" and not match[4]))


def without_kernels(index: int) -> str | None:
    """Why torch cannot run on a GPU that it counts, if it cannot."""
    if not torch.cuda.is_available() or not (codes := torch.cuda.get_arch_list()):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # as CUDA starts, torch says the same twice
        major, minor = torch.cuda.get_device_capability(index)
    if any(runs_on(code, (major, minor)) for code in codes):
        return None
    return (
        f"torch {torch.__version__} has no kernels for GPU {index}, {torch.cuda.get_device_name(index)}, of compute "
        f"capability {major}.{minor}: it was built for {', '.join(codes)}"
    )


def usable_gpus(count: int) -> tuple[list[int], str | None]:
    """Those of the first ``count`` GPUs that torch can run on, and why it cannot on another."""
    causes = [without_kernels(index) for index in range(count)]
    return [index for index, cause in enumerate(causes) if cause is None], next(filter(None, causes), None)
