"""numba's cache of compiled code, made so that no state of the disk can stop a kernel or corrupt it."""

import hashlib
import pickle
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class _Checksummed(CompileResultCacheImpl):
    """numba would run damaged machine code as it found it."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        code = dumps(super().reduce(result))
        return hashlib.sha256(code).digest(), code

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        checksum, code = stored
        if hashlib.sha256(code).digest() != checksum:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(context, pickle.loads(code))


class _Cache(FunctionCache):
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # numba's own method first imports all that it could ever compile, which takes half a second.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise any error
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # The disk may be full, or hold a damaged index that could not be replaced. The kernel works all the same.
        with suppress(Exception):
            super().save_overload(signature, result)


def keep_on_disk(compiled: Any) -> bool:
    """Gives a numba function that has not been compiled yet a cache. False if no folder for one can be written."""
    try:
        compiled._cache = _Cache(compiled.__wrapped__)
    except RuntimeError:
        return False
    return True
