"""Sets Lightning up for a run: its devices, its processes and their threads."""

import logging
import os
import warnings
from pathlib import Path

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy

from graphmamba.errors import SettingError
from graphmamba.ops.backends import OTHER_BUILD, gpu_count
from graphmamba.ops.gpus import usable_gpus
from graphmamba.runs.epochs import AtomicCheckpoints
from graphmamba.runs.settings import TrainerSettings


def on_this_machine(settings: TrainerSettings, backend: str | None) -> TrainerSettings:
    """The settings with ``accelerator`` and ``threads`` decided. ``backend`` is the model's."""
    accelerator = _accelerator(settings, backend)
    threads = torch.get_num_threads()
    if settings.devices > 1 and "OMP_NUM_THREADS" not in os.environ:
        allotted = int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) if _slurm_tasks() > 1 else 0
        threads = min(allotted, threads) or max(threads // settings.devices, 1)
    return settings.model_copy(update={"accelerator": accelerator, "threads": settings.threads or threads})


def _accelerator(settings: TrainerSettings, backend: str | None) -> str:
    if settings.accelerator == "cpu" or (settings.accelerator == "auto" and backend == "cpu"):
        return "cpu"
    usable, cause = usable_gpus(gpu_count())
    if len(usable) >= settings.devices:
        return "gpu"
    if settings.accelerator == "gpu":
        way = OTHER_BUILD if cause else "install a CUDA build of torch"
        cause = cause or f"torch {torch.__version__} finds {len(usable)}"
        raise SettingError(
            f"trainer.accelerator=gpu needs {settings.devices} CUDA device(s), and {cause}. "
            f"Use trainer.accelerator=cpu, or {way}."
        )
    if cause:
        warnings.warn(f"{cause}. Using the CPU; for the GPU, {OTHER_BUILD}.", stacklevel=1)
    elif usable:
        warnings.warn(f"trainer.devices={settings.devices} is more than the GPUs: using the CPU.", stacklevel=1)
    return "cpu"


def build_trainer(settings: TrainerSettings, folder: Path) -> Trainer:
    """``settings`` come from ``on_this_machine``."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    torch.set_num_threads(settings.threads or torch.get_num_threads())

    cluster = _cluster(settings)
    usable, passed_over = usable_gpus(gpu_count() if settings.accelerator == "gpu" else 0)
    # Buffers are fitted alike in every process, and some choices leave parameters out of the loss.
    ddp = DDPStrategy(broadcast_buffers=False, find_unused_parameters=True)
    return Trainer(
        accelerator="cuda" if settings.accelerator == "gpu" else "cpu",
        devices=usable[: settings.devices] if passed_over else settings.devices,
        num_nodes=settings.num_machines,
        strategy="auto" if settings.processes == 1 else ddp,
        precision=settings.precision,
        max_epochs=settings.max_epochs,
        gradient_clip_val=settings.gradient_clip,
        plugins=[AtomicCheckpoints(), *([] if cluster is None else [cluster])],
        default_root_dir=folder,  # under Slurm, Lightning resumes any hpc_ckpt file that it finds there
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )


def _slurm_tasks() -> int:
    """How many copies of this command Slurm has started. A batch script runs once, whatever tasks it asked for."""
    in_batch_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    return int(os.environ["SLURM_NTASKS"]) if SLURMEnvironment.detect() and not in_batch_script else 1


def _cluster(settings: TrainerSettings) -> ClusterEnvironment | None:
    """Who starts the processes; None lets Lightning find out. Under Slurm it would take Slurm's number of them."""
    if settings.processes == 1:  # no part of whatever cluster job it was started from
        return LightningEnvironment()
    if TorchElasticEnvironment.detect() or not SLURMEnvironment.detect():
        return None
    tasks, machines = _slurm_tasks(), settings.num_machines
    if tasks == 1 and (machines == 1 or "NODE_RANK" in os.environ):
        return LightningEnvironment()
    found = tasks, os.environ.get("SLURM_NNODES", str(machines)), os.environ.get("SLURM_NTASKS_PER_NODE")
    if found != (settings.processes, str(machines), str(settings.devices)):
        raise SettingError(
            f"Slurm started {tasks} task(s) on {found[1]} machine(s), but trainer.devices={settings.devices} and "
            f"trainer.num_machines={machines} need: srun --nodes={machines} --ntasks-per-node={settings.devices}"
        )
    return SLURMEnvironment(auto_requeue=False)
