"""A program that is a file: a script or a notebook, with the user's other files that it imports."""

import ast
import copy
import functools
import importlib.abc
import importlib.machinery
import os
import sys
import types
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tinynorm.checks.usercode.hook import Hook
from tinynorm.checks.usercode.loading import is_data
from tinynorm.checks.usercode.rewrite import rewritten, with_hook
from tinynorm.checks.usercode.shield import Blank
from tinynorm.checks.usercode.sources import Texts, is_users, parts_of, tree_of
from tinynorm.checks.usercode.values import Site

Statement = tuple[Site, types.CodeType]


class Script(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, path: str | os.PathLike, arguments: Sequence[str] = ()) -> None:
        self.path, self.arguments, self.title = Path(path).absolute(), arguments, Path(path).name
        self.sites: list[Site] = []
        self.statements: dict[str, list[Statement]] = {}
        self.texts = parts_of(self.path)  # and those of the files that it imports, once it has
        self.parts = list(self.texts)
        self.known: dict[tuple[str, str], Statement] = {}
        self.imported = imported_from(str(self.path.parent))  # by the caller, so without the hook
        self.hook: Hook

    def text_of(self, file: str) -> str:
        return self.texts[file]

    def edited(self, texts: Texts) -> "Script":
        """Its other statements keep their sites, so that the data need not be loaded again."""
        other = copy.copy(self)
        other.texts = {**self.texts, **texts}
        other.statements = {file: own for file, own in self.statements.items() if file not in texts}
        return other

    def start(self, hook: Hook) -> None:
        """Run it as `python FILE` would, and then forget its modules."""
        self.hook, folder = hook, str(self.path.parent)
        sys.argv[:], sys.path[:0] = [str(self.path), *self.arguments], [folder]
        main = types.ModuleType("__main__")
        main.__file__ = str(self.path)
        if self.path.suffix == ".ipynb":
            os.chdir(folder)
            vars(main).update(display=Blank(), get_ipython=Blank())
        with ExitStack() as undo:
            for name in self.imported & sys.modules.keys():
                undo.callback(sys.modules.__setitem__, name, sys.modules.pop(name))
            undo.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
            undo.callback(lambda: [sys.modules.pop(name, None) for name in hook.modules])
            undo.callback(vars(main).clear)
            undo.callback(sys.meta_path.remove, self)
            sys.meta_path.insert(0, self)
            sys.modules["__main__"] = main
            for file in self.parts:
                self.execute(file, main)

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin and spec.origin.endswith(".py") and is_users(spec.origin):
            spec.loader = self
            return spec
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        file = str(module.__file__)
        if file not in self.texts:
            self.texts |= parts_of(Path(file))
        self.execute(file, module)

    def execute(self, file: str, module: types.ModuleType) -> None:
        """One statement at a time, so that those which load the data need not be run again."""
        if file not in self.statements:
            self.statements[file] = self.compiled(file, tree_of(self.texts[file], file).body)
        hook, names = self.hook, vars(module)
        hook.modules.add(module.__name__)
        for at, code in self.statements[file]:
            run = functools.partial(run_statement, with_hook(code, hook), names)
            for name, x in (
                (run() if at.name == "import" else hook.loading.once(at, run)) or {}
            ).items():
                if names.get(name, at) is not x:  # the statement was skipped
                    names[name] = hook.kept(at, name, x)

    def compiled(self, file: str, body: list[ast.stmt]) -> list[Statement]:
        future = [s for s in body if isinstance(s, ast.ImportFrom) and s.module == "__future__"]
        statements = []
        for statement in body:
            if file == str(self.path) and is_main_guard(statement):
                statements += self.compiled(file, [*future, *getattr(statement, "body", [])])
                continue
            if (key := (file, ast.dump(statement, include_attributes=True))) not in self.known:
                imports = any(
                    isinstance(n, ast.Import | ast.ImportFrom) for n in ast.walk(statement)
                )
                name = "import" if imports else ""
                self.sites.append(
                    at := Site(len(self.sites), file, statement.lineno, "", name, "named")
                )
                module = ast.Module([*future, statement], [])
                self.known[key] = at, rewritten(module, file, self.sites)
            statements.append(self.known[key])
        return statements


def imported_from(folder: str) -> set[str]:
    """The names of the user's modules that come from this folder."""
    modules = {name: m for name, m in sys.modules.copy().items() if type(m) is types.ModuleType}
    files = {name: vars(module).get("__file__") or "" for name, module in modules.items()}
    here = (
        n for n, file in files.items() if file.startswith(os.path.join(folder, n.split(".")[0]))
    )
    return {name for name in here if is_users(files[name])}


def run_statement(code: types.CodeType, names: dict[str, Any]) -> dict[str, Any] | None:
    """Gives the variables that it may have changed. None if it may have changed an object."""
    before = dict(names)
    exec(code, names)
    new = {n: x for n, x in names.items() if n not in before or before[n] is not x}
    used = {n: names[n] for n in code.co_names if n in names}
    variables = {n: x for n, x in (used | new).items() if not is_closed(n, x)}
    changed = {n: x for n, x in variables.items() if n in new or not is_stateless(x)}
    return changed if is_data(list(changed.values())) else None


def is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def is_stateless(x: object) -> bool:
    kinds = types.ModuleType | types.FunctionType | types.BuiltinFunctionType | type | os.PathLike
    return isinstance(x, kinds)


def is_closed(name: str, x: object) -> bool:
    """Whether nothing more will be done with this variable: it is ours, or a closed file."""
    return name.startswith(("_aside", "__")) or getattr(x, "closed", False) is True
