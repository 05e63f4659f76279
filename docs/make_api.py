"""Write api.md from the public names' signatures and docstrings: `python docs/make_api.py`."""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = {
    "tn": "tinynorm",
    "nn": "tinynorm.nn",
    "F": "tinynorm.nn.functional",
    "nn.init": "tinynorm.nn.init",
    "nn.utils": "tinynorm.nn.utils",
    "optim": "tinynorm.optim",
    "sparse": "tinynorm.sparse",
    "toy": "tinynorm.toy",
    "pretrained": "tinynorm.pretrained",
    "plots": "tinynorm.plots",
    "lesson": "tinynorm.lesson",
}
INTRODUCTION = """\
# The API

These names are kept from release to release. Anything else in the package may change.

```python
import tinynorm as tn
from tinynorm import lesson, nn, optim, plots, pretrained, sparse, toy
from tinynorm.nn import functional as F
```

Wherever a Tensor is taken, an ndarray or a list is taken too. A Tensor also has `+ - * / ** @`,
comparisons and indexing.
[NumPy's functions](pytorch.md#numpys-functions) work on it. The commands are `tinynorm diagnose`,
`train`, `check`, `lessons` and `progress`, also as `python -m tinynorm`; each has `--help`.
"""


def signature(value: Any) -> str:
    """The parameters, without their annotations."""
    if not callable(value):
        return ""
    whole = inspect.signature(value)
    bare = [p.replace(annotation=p.empty) for name, p in whole.parameters.items() if name != "self"]
    text = str(whole.replace(parameters=bare, return_annotation=whole.empty))
    return re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", text)


def readable(value: Any) -> str:
    """The signature, without private fields, and with defaults as one would type them."""
    text = re.sub(r", _\w+=[^,)]+", "", signature(value)).replace("<factory>", "...")
    return re.sub(r"<class 'tinynorm\.([\w.]+)'>", r"\1", text)


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The methods and properties that a class adds. Every layer's `forward` goes without saying."""
    for name, value in vars(cls).items():
        is_new = name[0] != "_" and not hasattr(cls.__base__, name)
        if is_new and (
            inspect.isfunction(value) or (isinstance(value, property) and value.__doc__)
        ):
            yield name, value


def public() -> Iterator[tuple[str, str, Any]]:
    """Each public name: its module's short name, its own, and its value."""
    for short, path in MODULES.items():
        module = importlib.import_module(path)
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.ismodule(value):
                yield short, name, value
                for member, inner in members(value) if inspect.isclass(value) else ():
                    yield short, f"{name}.{member}", inner


def page() -> str:
    parts, section = [INTRODUCTION], None
    for short, name, value in public():
        if short != section:
            section = short
            parts.append(f"## `{MODULES[short]}`\n")
        text = f"`{value}`" if isinstance(value, tuple) else inspect.getdoc(value)
        if "." in name:
            parts.append(f"- `{name}{signature(value)}`: {' '.join(text.split())}\n")
        else:
            parts.append(f"### `{short}.{name}{readable(value)}`\n\n{text}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
