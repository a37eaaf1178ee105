"""Sets Lightning up for a run."""

import logging
import os
import warnings

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from graphmamba.errors import SettingError
from graphmamba.runs.epochs import AtomicCheckpoints
from graphmamba.runs.settings import TrainerSettings


def build_trainer(settings: TrainerSettings) -> Trainer:
    if settings.accelerator == "gpu" and torch.cuda.device_count() < settings.devices:
        raise SettingError(
            f"trainer.accelerator=gpu needs {settings.devices} CUDA device(s), and torch {torch.__version__} finds "
            f"{torch.cuda.device_count()}. Use trainer.accelerator=cpu, or install a CUDA build of torch."
        )
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    if settings.threads is not None:
        torch.set_num_threads(settings.threads)
    elif settings.devices > 1 and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // settings.devices, 1))

    single = settings.processes == 1
    # Buffers are fitted alike in every process, and some choices leave parameters out of the loss.
    ddp = DDPStrategy(broadcast_buffers=False, find_unused_parameters=True)
    return Trainer(
        accelerator="cuda" if settings.accelerator == "gpu" else "cpu",
        devices=settings.devices,
        num_nodes=settings.num_machines,
        strategy="auto" if single else ddp,
        precision=settings.precision,
        max_epochs=settings.max_epochs,
        gradient_clip_val=settings.gradient_clip,
        # A run in one process is no part of whatever cluster job it was started from.
        plugins=[AtomicCheckpoints(), *[LightningEnvironment()] * single],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
