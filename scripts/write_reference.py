"""Writes docs/api.md and docs/config.md. A test fails while the committed pages differ from these."""

from pathlib import Path

import config_keys
import public_names

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `make docs`. Change the docstrings and `conf`, and not this page. -->\n\n"


def pages() -> dict[Path, str]:
    return {DOCS / "api.md": NOTICE + public_names.page(), DOCS / "config.md": NOTICE + config_keys.page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
