"""The one table of tasks. Each is imported when it is first asked for."""

import pkgutil
from typing import TYPE_CHECKING

from graphmamba.errors import SettingError, unknown_choice

if TYPE_CHECKING:
    from graphmamba.tasks.spec import TaskSpec

FOLDERS = (
    "graphs.node",
    "graphs.link",
    "graphs.graph",
    "graphs.recording",
    "series.forecast",
    "series.impute",
    "events.future_link",
    "events.next_event",
)
TASKS = {folder.rpartition(".")[2]: f"graphmamba.tasks.{folder}.spec:SPEC" for folder in FOLDERS}
TASKS["temporal_node"] = "graphmamba.tasks.temporal_node:SPEC"  # over a log or a series


def task_spec(name: str) -> "TaskSpec":
    """A built-in task by its name, or any other by the import path of its ``TaskSpec``."""
    from graphmamba.tasks.spec import TaskSpec

    if name in TASKS:
        return pkgutil.resolve_name(TASKS[name])
    if "." not in name:
        raise unknown_choice("task", name, TASKS, ", or the import path of your own TaskSpec")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(
            f'Cannot import task "{name}": {error}. Its file must be in the current folder or on PYTHONPATH.'
        ) from error
    if not isinstance(found, TaskSpec):
        raise SettingError(f'task "{name}" is not a graphmamba.tasks.TaskSpec.')
    return found
