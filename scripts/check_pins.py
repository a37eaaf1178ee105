"""Checks by dry runs that constraints.txt resolves, to ready-built packages, on each system and each Python."""

import os
import re
import subprocess
import sys
from itertools import product

from make_venv import EXTRAS, PINS, ROOT, install_cpu_torch

SYSTEMS = {
    "Linux x86-64, CUDA": "x86_64-manylinux_2_28",
    "Linux Arm, CUDA": "aarch64-manylinux_2_28",
    "macOS 14 Arm": "aarch64-apple-darwin",
    "Windows x86-64": "x86_64-pc-windows-msvc",
}
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
PURE_PYTHON_SOURCES = "antlr4-python3-runtime,sqlalchemy"  # they install without a wheel and without a compiler
FOLLOW_TORCH = ("cuda-", "nvidia-")


def names(requirements: str) -> set[str]:
    return {name.lower().replace("_", "-") for name in re.findall(r"^([\w.-]+)==", requirements, re.MULTILINE)}


def fault_on(platform: str, python: str) -> str:
    """Why the pins fail there, or nothing. Unlike pip, uv can resolve for another system than its own."""
    command = [
        *(sys.executable, "-m", "uv", "pip", "compile", "--quiet", "pyproject.toml", "--constraints", PINS.name),
        *("--python-platform", platform, "--python-version", python, "--only-binary", ":all:"),
        *(f"--no-binary={name}" for name in PURE_PYTHON_SOURCES.split(",")),
        *(f"--extra={name}" for name in EXTRAS.split(",")),
    ]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    loose = sorted(name for name in names(done.stdout) - names(PINS.read_text()) if not name.startswith(FOLLOW_TORCH))
    return done.stderr if done.returncode else f"not pinned: {', '.join(loose)}" if loose else ""


def cpu_fault() -> str:
    """The same for the CPU build, which is not on PyPI, on this machine's Linux and Python."""
    resolves = install_cpu_torch("--dry-run", "--ignore-installed", f".[{EXTRAS}]", index_option="--extra-index-url")
    return "" if resolves else "see pip's message above"


def main() -> None:
    faults = {}
    for (system, platform), python in product(SYSTEMS.items(), PYTHONS):
        faults[f"{system}, Python {python}"] = fault_on(platform, python)
    if sys.platform == "linux":
        faults[f"This Linux, CPU, Python {sys.version_info[0]}.{sys.version_info[1]}"] = cpu_fault()
    for case, fault in faults.items():
        print(f"{case}: {fault or 'resolves'}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
