"""Imports point down the layout, and no module uses another's private names."""

import ast
import re
from pathlib import Path

from graphmamba.tasks.registry import TASKS

ROOT = Path(__file__).parents[1]
LAYERS = ["cli", "studies", "backtesting", "runs", "tasks", "models", "nn", "ops"]
MODULES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for package in ("graphmamba", "data_pipelines")
    for path in (ROOT / package).rglob("*.py")
}


def imports(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]


def test_imports_point_down():
    for path, tree in MODULES.items():
        used = {x.module.split(".")[1] for x in imports(tree) if x.module.startswith("graphmamba.")}
        if path.parts[0] == "data_pipelines":
            assert not used, path
        elif path.parts[1] in LAYERS:
            assert not used & set(LAYERS[: LAYERS.index(path.parts[1])]), path


def test_runs_imports_no_task_and_names_none():
    for path in (ROOT / "graphmamba/runs").glob("*.py"):
        assert not re.search(rf"(tasks\.|task=|== \")({'|'.join(TASKS)})\b", path.read_text(encoding="utf-8")), path


def test_no_module_uses_a_private_name_of_another():
    def defined(tree):
        nodes = list(ast.walk(tree))
        names = {x.name for x in nodes if isinstance(x, ast.FunctionDef)}
        return names | {x.attr for x in nodes if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Store)}

    ours = set().union(*map(defined, MODULES.values()))
    for path, tree in MODULES.items():
        used = {name.name for node in imports(tree) for name in node.names}
        used |= {x.attr for x in ast.walk(tree) if isinstance(x, ast.Attribute) and ast.unparse(x.value) != "self"}
        assert not {name for name in (used & ours) - defined(tree) if re.match("_[a-z]", name)}, path
