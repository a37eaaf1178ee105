"""A run's ``train.log``, and the note of why it failed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from graphmamba.errors import describe
from graphmamba.files import WriteError, write_json, writing
from graphmamba.runs.folder import RunFolder

log = logging.getLogger("graphmamba.run")


class _Appender(logging.Handler):
    """Raises where the disk is full. logging's own handlers print a traceback for each line, and go on."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        with writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(self.format(record) + "\n")


@contextmanager
def logging_to(folder: RunFolder) -> Iterator[None]:
    handler = _Appender(folder.log)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    folder.failure.unlink(missing_ok=True)
    try:
        log.info("Resumed" if folder.checkpoint.exists() else "Started")
        yield
    except Exception as error:
        if isinstance(error, WriteError) and folder.checkpoint.exists():
            error.args = (f"{error} The last checkpoint is whole: go on with resume=true.",)
        with suppress(OSError):
            log.error("Stopped: %s", describe(error))
            write_json(folder.failure, {"error": describe(error)})
        raise
    except BaseException:
        with suppress(OSError):
            log.error("Interrupted")
        raise
    finally:
        log.removeHandler(handler)
