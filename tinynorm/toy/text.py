"""Text for the character transformer: Python's own help pages, or a file of yours."""

import codecs
import os
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from tinynorm.arguments import whole_number

MOST_BYTES = 10_000_000
LEAST_CHARACTERS = 1000
BOMS = [  # UTF-32's mark begins like UTF-16's, so it comes first
    ("utf-32", (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    ("utf-16", (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
]


class Corpus:
    """A text cut into pieces of `context` characters. Its last tenth is held out.

    `train` and `test` are `(x, y)` pairs of character numbers, where y is x one character later.
    `alphabet` lists the characters in the order of their numbers.
    """

    def __init__(self, text: str, context: int = 32) -> None:
        least = max(LEAST_CHARACTERS, 10 * (whole_number("context", context) + 1))
        if len(text) < least:
            raise ValueError(
                f"the text is too short: it has {len(text)} characters, and needs {least}"
            )
        self.alphabet, self._first = "".join(sorted(set(text))), text[0]
        self._numbers = {character: i for i, character in enumerate(self.alphabet)}
        train, test = np.split(self.encode(text), [len(text) - len(text) // 10])
        self.train, self.test = _pieces(train, context), _pieces(test, context)

    def encode(self, text: str) -> np.ndarray:
        """The number of each character."""
        if unknown := set(text) - self._numbers.keys():
            raise ValueError(f"{min(unknown)!r} is not in this text's alphabet")
        return np.array([self._numbers[character] for character in text], np.intp)

    def decode(self, numbers: Iterable[int]) -> str:
        """The characters with these numbers."""
        return "".join(self.alphabet[number] for number in numbers)

    def bigram_loss(self) -> float:
        """The held-out loss of counting which character follows which: the score to beat."""
        size = len(self.alphabet)
        (x, y), (test_x, test_y) = self.train, self.test
        seen, asked = np.sort((x * size + y).ravel()), test_x * size + test_y
        pairs = np.searchsorted(seen, asked, "right") - np.searchsorted(seen, asked, "left")
        totals = np.bincount(x.ravel(), minlength=size)[test_x]
        # Adding a little to every count gives unseen pairs a chance. Be fair: take the best amount.
        return min(
            float(-np.log((pairs + extra) / (totals + extra * size)).mean())
            for extra in (1, 0.3, 0.1, 0.03, 0.01, 0.001)
        )


def _pieces(numbers: np.ndarray, context: int) -> tuple[np.ndarray, np.ndarray]:
    end = (len(numbers) - 1) // context * context
    return numbers[:end].reshape(-1, context), numbers[1 : end + 1].reshape(-1, context)


def text(path: str | os.PathLike | None = None, context: int = 32) -> Corpus:
    """The corpus in a text file of up to 10 MB, or without one, Python's help pages."""
    return Corpus(_help_pages() if path is None else _read(path), context)


def _help_pages() -> str:
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for page in topics.values() for p in page.split("\n\n"))
    prose = (p for p in paragraphs if sum(map(str.isalpha, p)) > 0.7 * len(p))  # no tables or code
    return "\n".join(dict.fromkeys(prose))  # each once, or held-out text would not be new


def _read(path: str | os.PathLike) -> str:
    """The file's text, the same whichever Unicode encoding and line ends it was saved with."""
    if os.path.isdir(path) or not os.path.exists(path):
        raise FileNotFoundError(f"there is no file {path}: give the path of a text file")
    with open(path, "rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(
            f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB: use a part of it"
        )
    encoding = next((name for name, marks in BOMS if content.startswith(marks)), "utf-8-sig")
    decoded = content.decode(encoding, errors="replace")
    if "\0" in decoded or len(re.findall("[\x01-\x08\x0e-\x1f]", decoded)) > len(decoded) / 100:
        raise ValueError(
            f"{path} is a binary file, or UTF-16 without a byte order mark: "
            "save it as plain text in UTF-8"
        )
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise ValueError(
            f"{path} is not valid {encoding.removesuffix('-sig').upper()} at line {line}. "
            "It may be in an older encoding, such as Windows-1252: save it as UTF-8."
        ) from error
    # NFC, because some systems store é as one character and some as two.
    decoded = unicodedata.normalize("NFC", re.sub("\r\n?", "\n", decoded)).strip()
    if not decoded:
        raise ValueError(f"{path} is empty: it needs at least {LEAST_CHARACTERS} characters")
    return decoded
