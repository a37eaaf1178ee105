"""What MkDocs adds to the pages in ``docs`` as it builds the site: the committed results, and the config keys."""

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

# MkDocs puts this file's folder on the import path.
from config_keys import SECTIONS  # isort: skip

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in sorted((ROOT / "experiments/results").rglob("*.*")):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A page links to a result as it lies in the repository, so that the link works there too."""
    markdown = markdown.replace("](../experiments/results/", "](experiments/results/")
    return re.sub(r"<!-- keys: (\w+) -->", lambda marker: SECTIONS[marker[1]](), markdown)
