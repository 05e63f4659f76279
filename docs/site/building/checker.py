"""The checker's form, and a Python of its own, which is newer and lighter than the course's."""

import html
import zipfile
from pathlib import Path

from building.tools import ROOT, SITE, from_npm, wheels

PYODIDE = "pyodide@314.0.8"
FILES = ["pyodide.mjs", "pyodide.asm.*", "pyodide-lock.json", "*.zip", "README.md"]
# The platform and the Python are those of that Pyodide.
NUMPY = ["numpy>=2.6.0rc1,<2.7", "--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14"]


def form() -> str:
    """An example's first two lines are comments: its title, and its inputs."""
    options = []
    for path in sorted(SITE.glob("examples/*.py")):
        title, inputs, code = map(html.escape, path.read_text(encoding="utf-8").split("\n", 2))
        data = f'data-inputs="{inputs[2:]}" data-code="{code.replace(chr(10), "&#10;")}"'
        options.append(f"<option {data}>{title[2:]}</option>")
    page = (SITE / "form.html").read_text(encoding="utf-8")
    return page.replace("<!-- examples -->", "".join(options))


def build(static: Path, work: Path) -> None:
    from_npm(PYODIDE, FILES, static / "pyodide")
    with (
        zipfile.ZipFile(wheels(NUMPY, work / "numpy")[0]) as wheel,
        zipfile.ZipFile(static / "packages.zip", "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in wheel.namelist():
            if "/tests/" not in name and not name.endswith(".pyi"):  # most of its files
                archive.writestr(name, wheel.read(name))
        for path in sorted(ROOT.glob("tinynorm/**/*.py")):
            archive.write(path, path.relative_to(ROOT))
        for path in SITE.glob("checker/*.py"):
            archive.write(path, path.name)
