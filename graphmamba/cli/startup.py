"""Spares a command the garbage collector's passes over the modules that it imports."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports(package: str = "torch") -> Iterator[None]:
    """torch makes hundreds of thousands of objects that stay. Searching them for garbage would take a second or two."""
    if package in sys.modules:  # a later job of this process, which may have real garbage
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
