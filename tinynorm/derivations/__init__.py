"""Derivations. page.py and latex.py show one, whether a person wrote it or writer/ did.

The other files read a person's steps (spelling.py, notation.py, staging.py), and have SymPy check
them (sampling.py, verify.py, steps.py). library.py holds each norm's own.

SymPy is an extra, and slow to load, so these two functions import the rest only when called.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING

from tinynorm.arguments import one_of, require

if TYPE_CHECKING:
    from tinynorm.derivations.steps import Derivation


def derivation(name: str) -> "Derivation":
    """A norm's backward pass, step by step. It has `.steps` and `.check()`, and shows as math.

    `name` is the function's, such as "layer_norm"; or "batch_norm_frozen", or "normalize_p1".
    """
    require("sympy", "lessons", "a derivation")
    from tinynorm.derivations.library import PAGES, LibraryDerivation

    return LibraryDerivation(PAGES[one_of("name", name, PAGES)])


def derive(forward: str, backward: str, *, scalars: Collection[str] = ()) -> "Derivation":
    """A derivation of your own, to check and to show. Both texts hold one equation a line.

    `forward` defines names, and its last is the output: "n = sqrt(sum(x**2))", "y = x / n". Each
    input is a vector of N entries, but for `eps` and those named in `scalars`.

    In `backward`, `dv` is the loss's gradient for the name v: "dn = -sum(dy * x) / n**2".
    `diff(a, b)` is the derivative of a's own line with respect to b, a new name is a definition,
    and what follows a # is the step's reason.
    """
    require("sympy", "lessons", "a derivation")
    from tinynorm.derivations.spelling import plain
    from tinynorm.derivations.steps import Derivation

    names = scalars.replace(",", " ").split() if isinstance(scalars, str) else scalars
    return Derivation(forward, backward, dict.fromkeys(map(plain, names), ""))
