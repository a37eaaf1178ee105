"""Answers SIGTERM, with which schedulers and containers stop a job, with a checkpoint and a failing exit status."""

import signal
import sys
import threading
from types import FrameType
from typing import Any, NoReturn

EXIT_STATUS = 128 + signal.SIGTERM  # what a shell reports for a process that SIGTERM ended


class Termination:
    """Notes SIGTERM while a run trains, so that it can stop between two batches. Create it before Lightning starts.

    Attributes:
        requested: Whether the signal has come.
        ends_process: False in a job of submitit. Slurm sends SIGTERM when it pre-empts a job, and submitit then
            waits for another signal to requeue it.
    """

    def __init__(self) -> None:
        self.requested = False
        self._earlier: Any = signal.getsignal(signal.SIGTERM)
        self.ends_process = not getattr(self._earlier, "__module__", "").startswith("submitit.")

    def listen(self) -> None:
        """Takes the place of Lightning's handler, which exits with status 0 and can hang several processes.

        Lightning puts the program's own handler back when training ends.
        """
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.requested = True
        if callable(self._earlier):
            self._earlier(number, frame)

    def exit(self, message: str | None) -> NoReturn:
        if message is not None:
            print(message, file=sys.stderr)
        sys.exit(int(EXIT_STATUS))
