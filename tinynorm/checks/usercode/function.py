"""A program that is a function of no arguments, with all the user's code and data that it reaches.

While it runs, that code is the rewritten one, and that data is a copy.
"""

import copy
import functools
import linecache
import types
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from tinynorm.checks.usercode import arrays
from tinynorm.checks.usercode.hook import Hook
from tinynorm.checks.usercode.rewrite import with_hook
from tinynorm.checks.usercode.sources import Texts, is_users
from tinynorm.checks.usercode.tracker import MOST_ITEMS
from tinynorm.checks.usercode.twins import Twins, codes_in
from tinynorm.checks.usercode.values import Site

WRAPPERS = (types.MethodType, staticmethod, classmethod, property, functools.partial)
Place = tuple[Callable[[Any], None], Any]  # how to set a variable, and its value


class Function:
    def __init__(self, function: Callable[[], object], texts: Texts | None = None) -> None:
        self.function, self.texts = function, dict(texts or {})
        self.title = getattr(function, "__name__", type(function).__name__)
        self.sites = [Site(n, "", 0, "", how=how) for n, how in enumerate(("named", "stored"))]
        self.codes: dict[types.FunctionType, types.CodeType] = {}
        self.places: list[Place] = []
        self.arrays: list[tuple[str, Any]] = []
        self.modules: set[str] = set()
        self.seen: dict[int, object] = {}
        self.twins = Twins(self.texts, self.sites)
        self.explore(function, "", is_program=True)

    def text_of(self, file: str) -> str:
        return self.texts.get(file) or "".join(linecache.getlines(file))

    def edited(self, texts: Texts) -> "Function":
        return Function(self.function, {**self.texts, **texts})

    def start(self, hook: Hook) -> None:
        hook.modules |= self.modules
        copies = {id(x): own_copy(x) for _, x in self.arrays}
        for name, x in self.arrays:
            copies[id(x)] = hook.kept(self.sites[name.startswith("self.")], name, copies[id(x)])
        with ExitStack() as undo:
            for function, code in self.codes.items():
                undo.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = with_hook(code, hook)
            for put, x in self.places:
                undo.callback(put, x)
                with suppress(Exception):  # what cannot be copied, such as an open file, is shared
                    put(copy.deepcopy(x, copies))
            self.call(hook, copies)

    def call(self, hook: Hook, copies: dict[int, Any]) -> None:
        copy.deepcopy(self.function, copies)()

    def explore(self, x: Any, name: str, is_program: bool = False) -> None:
        """Find the functions, the variables and the arrays that x leads to."""
        if id(x) in self.seen:
            return
        self.seen[id(x)] = x
        if arrays.is_array(x):
            self.arrays.append((name, x))
        elif isinstance(x, types.FunctionType):
            if is_program or is_users(x.__code__.co_filename):
                self.explore_function(x)
            elif hasattr(x, "__wrapped__"):
                self.explore(x.__wrapped__, name)
        elif isinstance(x, type):
            for kind in filter(is_users_class, x.__mro__):
                self.modules.add(kind.__module__)
                for key, inner in vars(kind).items():
                    self.variable(functools.partial(setattr, kind, key), key, inner)
        elif isinstance(x, types.ModuleType):
            if is_users(getattr(x, "__file__", None) or "<frozen"):
                for key, inner in list(vars(x).items()):
                    self.variable(functools.partial(setattr, x, key), key, inner)
        elif isinstance(x, list | tuple | dict):
            for at, inner in list(x.items() if isinstance(x, dict) else enumerate(x))[:MOST_ITEMS]:
                self.explore(inner, f"{name}[{at!r}]")
        else:
            if isinstance(x, WRAPPERS):
                for part in ("__func__", "__self__", "fget", "func", "args", "keywords"):
                    self.explore(getattr(x, part, None), name)
            self.explore(type(x), name)
            if is_users_class(type(x)) or type(x).__module__.startswith(("torch.nn", "types")):
                for key, inner in getattr(x, "__dict__", {}).items():
                    self.explore(inner, f"self.{key}")

    def explore_function(self, function: types.FunctionType) -> None:
        code, names = function.__code__, function.__globals__
        self.modules.add(function.__module__)
        linecache.getlines(code.co_filename, names)
        if hooked := self.twins.of(code):
            self.codes[function] = hooked
        for name in {name for inner in codes_in(code) for name in inner.co_names} & names.keys():
            self.variable(functools.partial(names.__setitem__, name), name, names[name])
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # it is still empty
                self.variable(
                    functools.partial(setattr, cell, "cell_contents"), name, cell.cell_contents
                )
        self.variable(
            functools.partial(setattr, function, "__defaults__"), "", function.__defaults__
        )

    def variable(self, put: Callable[[Any], None], name: str, x: Any) -> None:
        is_code = isinstance(x, type | types.ModuleType) or hasattr(type(x), "__get__")
        # These hold an object or arguments, though from Python 3.13 on they have a __get__ too.
        is_code = is_code and not isinstance(x, types.MethodType | functools.partial)
        if not is_code and not name.startswith(("__", "_abc_")):
            self.places.append((put, x))
        if is_code or not name.startswith("__"):
            self.explore(x, name)


def is_users_class(kind: type) -> bool:
    functions = [getattr(x, "__func__", x) for x in vars(kind).values()]
    files = [x.__code__.co_filename for x in functions if isinstance(x, types.FunctionType)]
    return any(is_users(file) and file != "<string>" for file in files)


def own_copy(x: Any) -> Any:
    if arrays.is_tensor(x):
        if not x.is_leaf:
            return arrays.wide(x.detach().clone()).requires_grad_()
        x = copy.deepcopy(x)
        x.data, x.grad = arrays.wide(x.data), None
        return x
    return arrays.wide(x.copy())
