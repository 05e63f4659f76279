"""Build the website: the pages to read, the checker, the course in JupyterLite, and the wheel.

It needs the `site` extra, and npm to fetch what the site then serves itself.
"""

import argparse
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

DOCS = Path(__file__).resolve().parent
sys.path[:0] = [str(DOCS / "site"), str(DOCS.parent)]  # so that the site is of this very checkout

NEEDED = ["myst_nb", "furo", "pip", "jupyterlite_pyodide_kernel"]
SCRIPTS = [
    "esbuild@0.28.2",
    "@codemirror/commands@6.11.2",
    "@codemirror/lang-python@6.2.1",
    "fflate@0.8.4",
]


def build(out: Path, packages: Path | None) -> None:
    """Nothing is written to `out` until the whole site is there."""
    from building import checker, course, pages, tools

    with tempfile.TemporaryDirectory() as folder:
        work, site = Path(folder), Path(folder, "site")
        tools.run(*tools.PIP, "wheel", "--no-deps", "-w", site, tools.ROOT, cwd=work)
        (wheel,) = site.glob("*.whl")
        course.build(site / "course", work, wheel, packages)
        checker.build(site / "_static", work)
        pages.build(site, work, wheel.name)

        # Each script is joined with the libraries that it imports.
        scripts = shutil.copytree(tools.SITE / "scripts", work / "scripts")
        tools.npm("install", "--prefix", scripts, *SCRIPTS, cwd=scripts)
        flags = ["--bundle", "--minify", "--format=esm", f"--outdir={site / '_static'}"]
        tools.npm("exec", "--", "esbuild", "checker.js", "keeping.js", *flags, cwd=scripts)
        shutil.copytree(site, out, dirs_exist_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder, or an earlier site")
    parser.add_argument(
        "--pyodide",
        type=Path,
        metavar="DIR",
        help="serve this copy of Pyodide's packages; without, they come from Pyodide's own address",
    )
    args = parser.parse_args()
    out, is_ours = args.out, (args.out / "_static" / "packages.zip").is_file()
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not is_ours):
        parser.error(f"OUT is {out}, which holds something else: name a new or an empty folder")
    if args.pyodide and not args.pyodide.is_dir():
        parser.error(f"--pyodide {args.pyodide} is no folder: name the one with Pyodide's wheels")
    if not all(map(find_spec, NEEDED)):
        parser.error('the site needs its extra. In the tinynorm folder, run: pip install ".[site]"')
    if not shutil.which("npm"):
        parser.error("npm is not on the PATH. It comes with Node.js, and fetches Pyodide and more")
    build(out, args.pyodide)
    print(f"The site is in {out}. To see it:  python -m http.server -b 127.0.0.1 -d {out}")
