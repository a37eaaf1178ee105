"""Brings into the site the files outside ``docs`` that its pages link to."""

from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
OUTSIDE = ("experiments/results/**/*.*", "examples/*.*", "CHANGELOG.md")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path in sorted(path for pattern in OUTSIDE for path in ROOT.glob(pattern)):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """A page links to a file as it lies in the repository, so that the link works there too."""
    return markdown.replace("](../", "](").replace("](docs/", "](")
