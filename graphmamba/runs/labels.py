"""What a tracker calls a run: by the settings in which it differs from the others of its sweep."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from graphmamba.runs.identity import INCIDENTAL

LONGEST, LONGEST_TAG = 128, 64  # letters that wandb takes


class Label(NamedTuple):
    """The runs of a ``group`` differ in their seed alone, so their mean is of use. ``tags`` name their sweep."""

    name: str
    group: str | None = None
    tags: tuple[str, ...] = ()

    @classmethod
    def of(cls, differing: Sequence[str], shared: Sequence[str], seed: int, sweep: str) -> Self:
        """The group also says what the sweep's runs share, or two sweeps of the same keys would be averaged."""
        own, rest = " ".join(differing), " ".join(shared)
        return cls(f"{own} seed={seed}".strip(), f"{own} ({rest})" if own else rest, (sweep[:LONGEST_TAG],))


def sweep_label(
    config: Mapping[str, Any], overrides: Sequence[str], typed: Sequence[str], swept: set[str], folder: str
) -> Label:
    """From one job's ``overrides``, as far as they are ``typed`` or ``swept``: the command adds some of its own."""
    chosen = {*swept, *map(_key, typed)}
    words = brief([_dataset(config), *(item for item in overrides if _key(item) in chosen)])
    differing, shared = ([word for key, word in words.items() if (key in swept) == side] for side in (True, False))
    return Label.of(differing, shared or [config["task"]["name"]], config["seed"], Path(folder).resolve().name)


def run_label(config: Mapping[str, Any], overrides: Sequence[str], folder: Path) -> Label:
    """Of a run by itself: the name of the folder if the user chose it, and else the settings that they typed."""
    if config["run_dir"] is not None:
        return Label(folder.resolve().name)
    return Label(" ".join([*brief([_dataset(config), *overrides]).values(), f"seed={config['seed']}"]))


def _dataset(config: Mapping[str, Any]) -> str:
    return f"dataset={config['dataset']['name']}"


def _key(item: str) -> str:
    return item.lstrip("+").partition("=")[0]


def brief(overrides: Iterable[str]) -> dict[str, str]:
    """By key, the last of the overrides that can change a run's numbers, but for the seed.

    ``optimizer.lr=0.01`` becomes ``lr=0.01``, where no other key ends alike.
    """
    idle = *INCIDENTAL, "seed", "logger", "hydra"
    values = {key: item.partition("=")[2] for item in overrides if not (key := _key(item)).startswith(idle)}
    endings = {key: key.rpartition(".")[2] for key in values}
    counts = Counter([*endings.values(), "name"])
    return {key: f"{end if counts[end] == 1 else key}={_value(values[key])}" for key, end in endings.items()}


def _value(text: str) -> str:
    """Without quotes, the rest of a recipe's name, and the many digits that a search draws."""
    text = text.strip("'\"").removesuffix("/${dataset}_${task}_${model}")
    return f"{float(text):.6g}" if re.fullmatch(r"-?\d+\.\d{10,}(e-?\d+)?", text) else text


def fitted(text: str) -> str:
    """No longer than wandb allows. Only what is cut off becomes a hash, so that two long ones stay apart."""
    if len(text.encode()) <= LONGEST:
        return text
    return f"{text.encode()[: LONGEST - 10].decode(errors='ignore')}...{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def slug(text: str) -> str:
    """In the letters that wandb allows in the name of an artifact."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[: LONGEST // 2].strip("-.") or "run"
