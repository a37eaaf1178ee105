"""The text of docs/api.md: each public name with its signature, and the first sentence of its docstring."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from docstrings import arguments, first_sentence, summary
from torch import nn

import graphmamba
from graphmamba.nn.block import Block
from graphmamba.runs.keywords import SECTIONS, Tables
from graphmamba.tasks import Task

MODULES = ("", ".errors", ".data", ".models", ".nn", ".ops", ".tasks")
SERVING = (
    "history",
    "update",
    "alerts",
    "scores",
    "predict",
    "fill",
    "embed",
    "suspects",
    "explain",
    "stream",
    "recall",
    "next_period",
    "save",
)
CALLED = ("forward", "scan", "run", "to", "answer", "table_format")  # of layers, and of a predictor that a user writes
PREDICTORS, MODELS = "Predictors and streams", "The models of the tasks"


def public() -> dict[str, Any]:
    """Each object under the first path that exports it, without the leading ``graphmamba.``."""
    found: dict[str, Any] = {}
    for path in MODULES:
        module = import_module(f"graphmamba{path}")
        for name in module.__all__:
            if all(getattr(module, name) is not earlier for earlier in found.values()):
                found[f"{path}.{name}".lstrip(".")] = getattr(module, name)
    return found


def _is(documented: Any, base: type) -> bool:
    return inspect.isclass(documented) and issubclass(documented, base)


def _section(path: str, documented: Any) -> str:
    if path.startswith("errors."):
        return "Errors"
    if "explain" in path or path.endswith("Explanation"):
        return "Explanations"
    if documented is graphmamba.Pretrained:
        return PREDICTORS
    if not path.startswith("tasks."):
        return (
            "Training and loading" if inspect.isfunction(documented) and "ops." not in path else "Networks and layers"
        )
    if _is(documented, graphmamba.Predictor) or path.endswith("Stream"):
        return PREDICTORS
    return MODELS if _is(documented, nn.Module) and documented is not Task else "Writing a task"


def _signature(function: Any) -> str:
    """Without the types, which would double its length, or a default that is a whole table."""
    parameters = [
        x.replace(annotation=x.empty, default=... if isinstance(x.default, dict) else x.default)
        for x in inspect.signature(function).parameters.values()
        if x.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "…")


def _ours(documented: type) -> Iterator[type]:
    return (base for base in documented.__mro__ if base.__module__.startswith("graphmamba"))


def _methods(documented: type, names: Iterable[str], told: dict[str, type]) -> Iterator[str]:
    """A method without a docstring has that of the one which it overrides. One that was ``told`` is only named."""
    repeated = defaultdict(list)
    for name in names:
        if versions := [vars(base)[name] for base in _ours(documented) if name in vars(base)]:
            call = _signature(versions[0]) if inspect.isfunction(versions[0]) else ""
            line = f"    - `.{name}{call}`: {next(filter(None, map(summary, versions)), '')}"
            if told.setdefault(line, documented) is documented:
                yield line
            else:
                repeated[told[line]].append(f"`.{name}`")
    yield from (f"    - {', '.join(same)}: as for `{first.__name__}`." for first, same in repeated.items())


def _method_names(section: str, documented: type) -> list[str]:
    described = [name for name, x in vars(documented).items() if inspect.isfunction(x) and x.__doc__ and name[0] != "_"]
    if section == PREDICTORS:
        # The base class's own methods only refuse.
        bases = [base for base in _ours(documented) if base is not graphmamba.Predictor]
        return [name for name in SERVING if any(name in vars(base) for base in bases)]
    if documented is Task:
        return described
    if issubclass(documented, Block):
        return ["forward", "scan"]
    return [] if section == MODELS else [name for name in described if name in CALLED]


def _entry(path: str, documented: Any, section: str, told: dict[str, type]) -> Iterator[str]:
    if isinstance(documented, tuple):
        yield f"- **`{path}`**: {', '.join(f'`{member.__name__}`' for member in documented)}"
        return
    if section in (PREDICTORS, MODELS, "Errors") or path.endswith(("Explanation", "Request", "Network", "Settings")):
        call = ""  # a user does not construct these
    elif _is(documented, graphmamba.Network):
        call = f"({', '.join(list(inspect.signature(documented).parameters)[:4])}, …)"
    else:
        call = _signature(documented)
    yield f"- **`{path}{call}`**: {summary(documented)}"
    if path.endswith("Explanation"):
        yield from (f"    - `.{name}`: {first_sentence(text)}" for name, text in arguments(documented).items())
    if inspect.isclass(documented):
        yield from _methods(documented, _method_names(section, documented), told)


def _keywords() -> str:
    groups = (
        f"{', '.join(f'`{name}`' for name in keys.__annotations__)}{f' under `{prefix}`' if prefix else ''}"
        for prefix, keys in SECTIONS.items()
    )
    tables = ", ".join(f"`{name}`" for name in Tables.__annotations__)
    return (
        f"`fit` and `build` take [config keys](config.md) as strings, and these also as keywords: {'; '.join(groups)}. "
        f"The keywords {tables} take further data."
    )


def page() -> str:
    sections = {
        "Training and loading": [_keywords(), ""],
        PREDICTORS: ["`fit` and `load` return a predictor, and its `stream` method a stream.", ""],
        "Networks and layers": ["[Config keys](config.md#graphmamba) lists the networks' further arguments.", ""],
        MODELS: [
            "Each is the `.model` of a predictor, and of what [`build`](extending.md#a-training-loop) returns.",
            "",
        ],
        "Explanations": [],
        "Writing a task": [],
        "Errors": ["`graphmamba.data` exports `DataError` too.", ""],
    }
    told: dict[str, type] = {}
    for path, documented in public().items():
        section = "Writing a task" if documented is graphmamba.Predictor else _section(path, documented)
        sections[section] += _entry(path, documented, section, told)
    opening = "# Python API\n\nThese are all the public names under `graphmamba`. `help()` shows types and details.\n"
    return "\n".join([opening, *(f"## {title}\n\n" + "\n".join(lines) + "\n" for title, lines in sections.items())])
