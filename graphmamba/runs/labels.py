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
    items = _telling(config, [item for item in overrides if _key(item) in chosen])
    words = dict(zip(items, brief(items.values()), strict=True))
    differing, shared = ([word for key, word in words.items() if (key in swept) == side] for side in (True, False))
    return Label.of(differing, shared or [config["task"]["name"]], config["seed"], Path(folder).resolve().name)


def run_label(config: Mapping[str, Any], overrides: Sequence[str], folder: Path) -> Label:
    """Of a run by itself: the name of the folder if the user chose it, and else the settings that they typed."""
    if config["run_dir"] is not None:
        return Label(folder.resolve().name)
    return Label(" ".join([*brief(_telling(config, overrides).values()), f"seed={config['seed']}"]))


def _telling(config: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, str]:
    """By key, the last of the overrides that can change a run's numbers, but for the seed. The data set comes first."""
    items = {"dataset": f"dataset={config['dataset']['name']}"}
    items |= {_key(item): item for item in overrides}
    return {
        key: x for key, x in items.items() if key != "seed" and not key.startswith((*INCIDENTAL, "logger", "hydra"))
    }


def _key(item: str) -> str:
    return item.lstrip("+").partition("=")[0]


def brief(overrides: Iterable[str]) -> list[str]:
    """``lr=0.01`` for ``optimizer.lr=0.01``, where no other key ends alike."""
    pairs = [item.lstrip("+").partition("=")[::2] for item in overrides]
    endings = Counter(key.rpartition(".")[2] for key, _ in pairs) + Counter(["name"])
    short = (key if endings[ending := key.rpartition(".")[2]] > 1 else ending for key, _ in pairs)
    return [f"{key}={_value(value)}" for key, (_, value) in zip(short, pairs, strict=True)]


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
