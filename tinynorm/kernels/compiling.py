"""Compiling a loop with Numba, which keeps the machine code on disk for the next program."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


def compiled(*liberties: str) -> Callable:
    """Compile with these `fastmath` flags. None of ours assumes away inf or NaN."""

    def decorate(function: Callable) -> Any:
        flags = {"contract", *liberties}
        # A call between two loops would take as long as a short row, so each is written out.
        jit = numba.njit(nogil=True, error_model="numpy", forceinline=True, fastmath=flags)
        loop = jit(function)
        with suppress(RuntimeError):  # there is no folder that a cache could be written to
            loop._cache = OptionalCache(function)  # as `cache=True` does, with Numba's own class
        return loop

    return decorate


class OptionalCache(FunctionCache):
    """A cache only saves time. If its disk is full or a file is damaged, the loop still runs."""

    def load_overload(self, *key: Any) -> Any:
        return self.or_emptied(super().load_overload, *key)

    def save_overload(self, *entry: Any) -> None:
        self.or_emptied(super().save_overload, *entry)

    def or_emptied(self, action: Callable, *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except Exception:  # a damaged pickle can raise nearly anything
            with suppress(OSError):
                self.flush()  # or the index could name code that was never written
            return None
