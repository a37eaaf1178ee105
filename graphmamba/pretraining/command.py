"""Makes a command of a recipe."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from graphmamba.errors import MENDABLE
from graphmamba.runs.allocator import keep_freed_memory
from graphmamba.validation import Settings, parse


def command(description: str, work: Callable[..., None], *sections: type[Settings]) -> None:
    """Calls ``work`` with the folder, a function that reports, and each of ``sections``, whose fields are options."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    for name, field in (item for section in sections for item in section.model_fields.items()):
        kind = float if field.default is None else type(field.default)
        parser.add_argument(f"--{name}", type=kind, default=field.default, help=f"{field.description}: %(default)s")
    given = vars(parser.parse_args())
    keep_freed_memory()
    try:
        parsed = [parse(section, {x: given[x] for x in section.model_fields}, "") for section in sections]
        work(given["folder"], partial(print, flush=True), *parsed)
    except MENDABLE as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
