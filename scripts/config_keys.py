"""The tables of docs/config.md, from the files in ``conf`` with their comments, and from the models' constructors."""

import inspect
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from griffe import Docstring

from graphmamba import models
from graphmamba.runs.config import CONF
from graphmamba.runs.identity import flatten
from graphmamba.runs.model_defaults import CLASSES, constructor_defaults

log = logging.getLogger("mkdocs.hooks")  # a warning here fails a strict build
NO_KEYS = ("defaults", "hydra")


class Key(NamedTuple):
    default: Any
    meaning: str


def read_keys(path: Path) -> dict[str, Key]:
    """A file's keys as they are typed on the command line, each with the comment on its line."""
    text = path.read_text(encoding="utf-8")
    lines = text.splitlines()
    section = "" if path.parent == CONF or "@package _global_" in text else f"{path.parent.name}."
    comments = {
        name: match[1] if (match := re.search(r"\s# (.*)", lines[line])) else ""
        for name, line in _lines_of_keys(yaml.compose(text), section)
    }
    values = flatten({key: x for key, x in yaml.safe_load(text).items() if key not in NO_KEYS}, section)
    return {name: Key(value, comments[name]) for name, value in values.items() if name != f"{path.parent.name}.name"}


def _lines_of_keys(node: yaml.MappingNode, prefix: str) -> Iterator[tuple[str, int]]:
    for key, value in node.value:
        yield prefix + key.value, key.start_mark.line
        if isinstance(value, yaml.MappingNode):
            yield from _lines_of_keys(value, f"{prefix}{key.value}.")


def _files(group: str) -> list[Path]:
    return sorted((CONF / group).glob("*.yaml"))


def _defaults_list(path: Path) -> list[Any]:
    return [item for item in yaml.safe_load(path.read_text(encoding="utf-8")).get("defaults", ()) if item != "_self_"]


@cache
def _comments(group: str) -> list[tuple[str, Key]]:
    """The commented keys of a group's files. The files for users' own data come first."""
    files = sorted(_files(group), key=lambda path: not path.stem.endswith("csv"))
    return [(name, key) for path in files for name, key in read_keys(path).items() if key.meaning]


def _shared_meaning(name: str, default: Any) -> str:
    """A ``dataset`` key needs its comment in only one file. The type tells a number of ``nodes`` from their table."""
    alike = (key for other, key in _comments("dataset") if other == name and type(key.default) is type(default))
    return next((key.meaning for key in alike), "")


def _code(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}`"


def _settings(keys: Mapping[str, Key]) -> str:
    return ", ".join(f"`{name}={_code(key.default)[1:]}" for name, key in keys.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in line)} |\n" for line in lines)


def _key_table(keys: Mapping[str, Key]) -> str:
    rows = []
    for name, key in keys.items():
        meaning = key.meaning or _shared_meaning(name, key.default)
        if not meaning:
            log.warning("The key %s=%s has no comment on its line in conf/, and no docstring.", name, key.default)
        # A comment is plain text, in which brackets and stars mean themselves. A docstring marks its code.
        text = meaning if "`" in meaning else re.sub(r"([*\[\]])", r"\\\1", meaning).replace("<", "&lt;")
        rows.append((f"`{name}`", _code(key.default), text))
    return _table(("Key", "Default", "Meaning"), rows) if rows else ""


def _choices(group: str) -> str:
    """A section for each file of a group: its own keys, and the defaults that it changes elsewhere."""
    sections = []
    for path in _files(group):
        keys = read_keys(path)
        own = {name: key for name, key in keys.items() if name.startswith(f"{group}.")}
        notes = [
            f"It chooses `task={item['override /task']}`."
            if isinstance(item, dict)
            else f"It has the keys of `{item}`."
            for item in _defaults_list(path)
        ]
        if others := {name: key for name, key in keys.items() if name not in own}:
            notes.append(f"It sets {_settings(others)}.")
        body = f"{' '.join(notes)}\n\n{_key_table(own)}"
        sections.append(f"### {group}={path.stem}\n\n{body.strip() or 'It has no keys.'}\n")
    return "\n".join(sections)


def _docstring(name: str) -> Docstring:
    return Docstring(inspect.getdoc(getattr(models, name)) or "", parser="google", parser_options={"warnings": False})


def _arguments(name: str) -> dict[str, str]:
    sections = [section for section in _docstring(name).parsed if section.kind.value == "parameters"]
    return {f"model.{x.name}": " ".join(x.description.split()) for section in sections for x in section.value}


def _model_keys(path: Path) -> tuple[str | None, dict[str, Key]]:
    """The class that a file of ``conf/model`` builds, and its keys."""
    built: str | None = None
    keys: dict[str, Key] = {}
    for item in _defaults_list(path):
        if (name := item.removesuffix("_arguments")) in CLASSES:
            built, keys = name, {f"model.{key}": Key(x, "") for key, x in constructor_defaults(name).items()}
        else:
            built, keys = _model_keys(path.with_stem(item.partition("@")[0]))
    return built, keys | read_keys(path)


def _graph_mamba() -> str:
    keys, described = _model_keys(CONF / "model/graphmamba.yaml")[1], _arguments("GraphMamba")
    return _key_table({name: Key(key.default, described.get(name, "")) for name, key in keys.items()})


def _differences() -> str:
    built = constructor_defaults("GraphMamba")
    configured = {name.removeprefix("model."): key for name, key in read_keys(CONF / "model/graphmamba.yaml").items()}
    rows = [(f"`{name}`", f"`{built[name]!r}`", _code(key.default)) for name, key in configured.items()]
    return _table(("Argument", "In `GraphMamba(...)`", "In the commands"), rows)


def _by_task() -> str:
    rows = []
    for task in _files("task"):
        for model in _files("model"):
            path = CONF / "model_on_task" / f"{task.stem}_{model.stem}.yaml"
            if path.exists():
                keys: dict[str, Key] = {}
                for source in (*map(path.with_stem, _defaults_list(path)), path):
                    keys |= read_keys(source)
                rows.append((f"`{task.stem}`", f"`{model.stem}`", _settings(keys)))
    return _table(("Task", "Model", "Defaults"), rows)


def _baselines() -> str:
    rows = []
    for path in _files("model"):
        built, keys = _model_keys(path)
        if path.stem != "graphmamba":
            summary = " ".join(_docstring(built).value.split("\n\n")[0].split()) if built else ""
            shown = read_keys(path) if built == "GraphMamba" else keys
            rows.append((f"`{path.stem}`", summary, _settings(shown).replace("`model.", "`")))
    return _table(("Model", "What it computes", "Keys under `model.`, and defaults"), rows)


def _command(name: str) -> Callable[[], str]:
    return lambda: _key_table(read_keys(CONF / f"{name}.yaml"))


SECTIONS: dict[str, Callable[[], str]] = {
    **{path.stem: _command(path.stem) for path in CONF.glob("*.yaml")},
    "trainer": lambda: _key_table(read_keys(CONF / "trainer/default.yaml")),
    "loggers": lambda: _choices("logger"),
    "tasks": lambda: _choices("task"),
    "datasets": lambda: _choices("dataset"),
    "graphmamba": _graph_mamba,
    "differences": _differences,
    "by_task": _by_task,
    "baselines": _baselines,
}
