"""Builds .venv with the pinned versions and everything that the tests need. It uses the standard library only."""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "constraints.txt"
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = "dev,docs,lightgbm,molecules,sweeps,triton"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip(*arguments: str, check: bool = True, silent: bool = False, **environment: str) -> bool:
    # pip would take minutes to compile every installed module. Python compiles those that are imported.
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", PINS.name, *arguments]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=silent)
    if check and done.returncode:
        sys.exit(f"This failed: pip install {' '.join(arguments)}")
    return done.returncode == 0


def torch_requirements(build: str) -> list[str]:
    """The pins of torch, narrowed to one build. ``==2.13.0`` would admit any, and ``===2.13.0`` only PyPI's."""
    pins = [line.partition(";") for line in PINS.read_text().splitlines() if line.startswith("torch==")]
    return [f"{pin.strip().replace('==', '===')}{build} {separator}{marker}".strip() for pin, separator, marker in pins]


def install_cpu_torch(*arguments: str, index_option: str = "--index-url") -> bool:
    """Takes the CPU build from pip's own sources, such as a company's mirror, or else from PyTorch's index."""
    wanted = (*arguments, *torch_requirements("+cpu"))
    return pip(*wanted, check=False, silent=True) or pip(*wanted, index_option, CPU_INDEX, check=False)


def installed_torch() -> str:
    """Its version, or nothing."""
    program = "from importlib.metadata import version; print(version('torch'))"
    return subprocess.run([PYTHON, "-c", program], capture_output=True, text=True).stdout.strip()


def install_torch(choice: str) -> None:
    if choice not in ("auto", "cpu", "cuda"):
        pip("--no-deps", "--force-reinstall", "--index-url", choice, "torch")
    elif sys.platform != "linux":
        if choice == "cuda":
            sys.exit("PyPI has a CUDA build of torch for Linux only. Give the URL of one of PyTorch's indexes.")
    elif choice == "cuda":
        pip("--no-deps", *torch_requirements(""))
    elif choice == "cpu":
        if not install_cpu_torch("--no-deps"):
            sys.exit("The CPU build of torch could not be fetched.")
    elif not wants_cuda():
        print("Installing the CPU build of torch. For the CUDA build: make setup TORCH=cuda", flush=True)
        if not install_cpu_torch("--no-deps"):
            print("The CPU build could not be fetched. Taking PyPI's build, which brings 3 GB of CUDA.", flush=True)


def wants_cuda() -> bool:
    """An existing environment keeps its build: a cluster's login node has no GPU, though its jobs have."""
    version = installed_torch()
    return not version.endswith("+cpu") if version else shutil.which("nvidia-smi") is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="auto", help="the build of torch: auto, cpu, cuda, or the URL of an index")
    choice = parser.parse_args().torch
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"graphmamba needs Python 3.11 or later, but this is {sys.version.split()[0]}.")
    if choice not in ("auto", "cpu", "cuda") and "://" not in choice:
        parser.error(f"--torch must be auto, cpu, cuda or a URL, not {choice}")

    ready = ROOT / ".venv/ready"
    if not ready.exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    install_torch(choice)
    pip("--editable", f".[{EXTRAS}]")
    # The tests compare against mamba-ssm's plain torch code, so its CUDA kernels are not built.
    pip("--no-deps", "--no-build-isolation", "mamba-ssm", MAMBA_SKIP_CUDA_BUILD="TRUE", MAMBA_FORCE_BUILD="TRUE")
    # It declares torch-sparse and torch-scatter, which it hardly uses, and which take many minutes to compile.
    pip("--no-deps", "torch-geometric-temporal")
    subprocess.run([PYTHON, "-c", "import graphmamba.train, lightning, torch_geometric"], cwd=ROOT, check=True)
    ready.write_text(choice)


if __name__ == "__main__":
    main()
