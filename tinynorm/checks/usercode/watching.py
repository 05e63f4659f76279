"""A function's variables as it returns. This needs no source, which the hook does."""

import sys
import types
from collections.abc import Callable
from typing import Any

from tinynorm.checks.usercode.sources import is_users

OPS_OWN = ("forward", "standardize")  # the library's, which a user's op may inherit


def watched(run: Callable[[], object]) -> dict[types.CodeType, dict[str, Any]]:
    """Call `run`, and note the variables of each of the user's functions, also as `self.name`."""
    found: dict[types.CodeType, dict[str, Any]] = {}

    def on_event(frame: Any, event: str, _: Any) -> Any:
        code = frame.f_code
        if event == "return" and (is_users(code.co_filename) or code.co_name in OPS_OWN):
            variables = dict(frame.f_locals)
            for owner in variables.keys() & {"self", "ctx"}:
                held = getattr(variables[owner], "__dict__", {})
                variables = {f"{owner}.{name}": value for name, value in held.items()} | variables
            found[code] = variables
        return on_event

    # A profiler may have the one place, and a debugger the other. Neither is ever displaced.
    listen = sys.setprofile if sys.getprofile() is None else sys.settrace
    if listen is sys.settrace and sys.gettrace() is not None:
        run()
        return found
    listen(on_event)
    try:
        run()
    finally:
        listen(None)
    return found
