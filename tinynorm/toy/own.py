"""A norm of your own: taking it from a file, and building a model with it."""

import sys
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tinynorm.checks.usercode.run import place_of
from tinynorm.checks.usercode.sources import parts_of
from tinynorm.engine.op import Op
from tinynorm.module import Module
from tinynorm.toy.convnet import ConvNet

WIDTH = 16  # of a layer that is made only to see what it is


def is_in_a_file(name: str) -> bool:
    """Whether a norm's name is like mine.py:ScaleNorm, and not like layer."""
    return ":" in name or name.endswith(".py")


def resolved(norm: Any) -> Any:
    """The class that a name like mine.py:ScaleNorm stands for. Any other norm stays as it is."""
    return from_file(norm) if isinstance(norm, str) and is_in_a_file(norm) else norm


def from_file(name: str) -> Callable[[int], Module]:
    """Run mine.py, and give its ScaleNorm, for "mine.py:ScaleNorm"."""
    file, _, wanted = name.rpartition(":")
    path = Path(file).expanduser()
    if path.suffix.lower() != ".py" or not wanted:
        raise ValueError(f"name a file and a class in it, as in mine.py:ScaleNorm, not {name}")
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {file}, from which to take {wanted}")
    found = vars(imported(path))
    if not callable(maker := found.get(wanted)):
        own = [n for n, x in found.items() if getattr(x, "__module__", "") == found["__name__"]]
        raise ValueError(f"{file} has no class {wanted}. It defines {', '.join(own) or 'nothing'}.")
    if isinstance(maker, type) and not issubclass(maker, Module):
        advice = f"begin with `from tinynorm import nn` and `class {wanted}(nn.Module):`"
        if issubclass(maker, Op):
            advice = f"it is an op, so name a module whose forward returns tn.apply({wanted}, x)"
        raise ValueError(f"{name} is not a subclass of tinynorm's nn.Module: {advice}")
    call = f"{name} is called with the width alone, as in {wanted}({WIDTH}), and that fails"
    with failing(call + ". An option needs a default"):
        layer = maker(WIDTH)
    if not isinstance(layer, Module):
        raise ValueError(f"{wanted}({WIDTH}) must give an nn.Module, not {layer!r:.60}")
    return maker


def imported(path: Path) -> types.ModuleType:
    """Under a name that no library has. It can import the files beside it."""
    module, ((file, text),) = types.ModuleType(f"own:{path.stem}"), parts_of(path).items()
    module.__file__, sys.modules[module.__name__] = file, module
    sys.path.append(str(path.absolute().parent))
    with failing(f"{path} cannot be run"):
        exec(compile(text, file, "exec"), vars(module))
    return module


@contextmanager
def failing(what: str) -> Iterator[None]:
    """Tell an error in the user's code by its words and its line, with no traceback of ours."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        message = f"{what}. {type(error).__name__}: {cause}\n  {place_of(error)}"
        raise ValueError(message.rstrip()) from error


def built(build: Callable[[Any], Module], norm: Any) -> Module:
    """The model, in which a norm that is no name finds the features on the last axis."""
    model = build(norm)
    if not isinstance(model, Module):
        raise TypeError(f"build must return an nn.Module, as toy.MLP does, not {model!r:.60}")
    return model._with_channels_last() if callable(norm) and isinstance(model, ConvNet) else model
