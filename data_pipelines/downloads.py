"""Finds the raw files of a benchmark, and downloads those that are absent."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pooch
from filelock import FileLock

from data_pipelines.errors import DataError


@dataclass(frozen=True)
class RawFile:
    """One published file. ``sha256`` is None where it has no fixed version, and ``md5:…`` where only that is known."""

    name: str
    url: str
    sha256: str | None


def github_url(repository: str, commit: str, path: str) -> str:
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def cache_folder() -> Path:
    return Path(os.environ.get("GRAPHMAMBA_CACHE") or pooch.os_cache("graphmamba"))


def is_provided(folder: str, files: Sequence[RawFile]) -> bool:
    """Whether ``folder`` under ``GRAPHMAMBA_DATA`` holds all of ``files``."""
    root = os.environ.get("GRAPHMAMBA_DATA", "")
    return bool(root) and all((Path(root) / folder / file.name).is_file() for file in files)


def fetch(folder: str, files: Sequence[RawFile]) -> Path:
    """Returns a folder that holds all of ``files``, checked against their hashes.

    That is ``folder`` under ``GRAPHMAMBA_DATA`` if they are there, which is never written to, and
    otherwise ``folder`` under the user's cache.
    """
    if is_provided(folder, files):
        place = Path(os.environ["GRAPHMAMBA_DATA"]) / folder
    else:
        place = cache_folder() / folder
        for file in files:
            if not (place / file.name).is_file():
                _download(file, place, folder)
    for file in files:
        if not pooch.hashes.hash_matches(str(place / file.name), file.sha256):
            raise DataError(
                f"{place / file.name} is damaged: its hash is not that of the published file. "
                f"Delete it to have it downloaded again, or replace it with {file.url}"
            )
    return place


def _download(file: RawFile, place: Path, folder: str) -> None:
    try:
        place.mkdir(parents=True, exist_ok=True)
        # pooch writes to a temporary file and gives it its name only once the hash is right.
        with FileLock(place / ".lock"):
            pooch.retrieve(
                file.url,
                known_hash=file.sha256,
                fname=file.name,
                path=place,
                downloader=pooch.HTTPDownloader(timeout=30),
            )
    except (OSError, ValueError) as error:
        cause = "what arrived is damaged" if isinstance(error, ValueError) else type(error).__name__
        raise DataError(
            f"Could not download {file.url} ({cause}). Try again, or put the data set's files in {place}, "
            f"or in {folder} under a folder that GRAPHMAMBA_DATA names."
        ) from error
