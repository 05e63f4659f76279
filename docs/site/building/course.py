"""The learner's folder in JupyterLite, with a Python in which tinynorm is already installed.

Pyodide's lock file says which package an `import` needs, and where that is. We add our own packages
to it, so a lesson's first `import` fetches them, and no cell need install anything.
"""

import hashlib
import json
import pydoc_data
import sys
import zipfile
from pathlib import Path

from building.tools import ROOT, from_npm, put, run, wheels
from tinynorm.course import editions, folder, sources
from tinynorm.course.sources import NAMES, START, Cell, Notebook

VERSION = "0.27.7"  # of the Pyodide that this JupyterLite's kernel is made for
PYODIDES_ADDRESS = f"https://cdn.jsdelivr.net/pyodide/v{VERSION}/full/"
CORE_FILES = ["pyodide.js", "pyodide.asm.*", "pyodide-lock.json", "*.zip", "README.md"]
PURE = ["comm==0.2.2", "mpmath==1.3.0", "sympy==1.13.3", "tqdm==4.67.1"]  # which the site serves
OF_THE_KERNEL = ["micropip", "ssl", "sqlite3", "jedi", "ipython", "comm"]
DEPENDS = {
    "tinynorm": ["numpy", "matplotlib", "threadpoolctl", "tqdm", "sympy"],
    "sympy": ["mpmath"],
}
# Just what JupyterLite would write on opening a notebook. It would then save the notebook as the
# learner's own, and no newer edition would reach them.
KERNEL = {
    "kernelspec": {"display_name": "Python (Pyodide)", "language": "python", "name": "python"},
    "language_info": folder.KERNEL["language_info"]
    | {"codemirror_mode": {"name": "python", "version": 3}, "version": "3.8"},
}
SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 3},
    "@jupyterlab/apputils-extension:themes": {"adaptive-theme": True},
    # A kernel holds some 200 MB, and nobody would think of ending it.
    "@jupyterlab/notebook-extension:tracker": {"kernelShutdown": True, "windowingMode": "none"},
}
# Matplotlib would say in red, in every lesson, that it is building its cache of fonts.
AT_START = "import logging; logging.getLogger('matplotlib.font_manager').setLevel(logging.ERROR)"
NEEDS_A_MODEL = "15_norms_in_real_models"


def build(out: Path, work: Path, wheel: Path, packages: Path | None) -> None:
    lock = python(out / "pyodide", work, wheel, packages)
    for path, notebook in notebooks().items():
        metadata = notebook["metadata"] | KERNEL
        put(work / "lite" / "files" / path, json.dumps(notebook | {"metadata": metadata}).encode())
    kernel = {
        "pyodideUrl": "./pyodide/pyodide.js",
        "loadPyodideOptions": {"lockFileURL": f"pyodide/pyodide-lock.json?{digest(lock)[:12]}"},
    }
    config = {
        "appName": "tinynorm",
        "exposeAppInBrowser": True,  # for scripts/keeping.js
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": kernel},
    }
    put(work / "lite" / "jupyter-lite.json", json.dumps({"jupyter-config-data": config}).encode())
    put(work / "lite" / "overrides.json", json.dumps(SETTINGS).encode())
    flags = ["--apps=lab", "--no-sourcemaps", "--no-unused-shared-packages", "--output-dir=built"]
    run(sys.executable, "-m", "jupyterlite_core", "build", *flags, cwd=work / "lite")
    for path in (work / "lite" / "built").iterdir():
        path.rename(out / path.name)
    page = out / "lab" / "index.html"
    script = b'<script type="module" src="../../_static/keeping.js"></script></body>'
    put(page, page.read_bytes().replace(b"</body>", script))


def notebooks() -> dict[str, Notebook]:
    """Each keeps the stamp of the learner's edition, so `tinynorm lessons` can go on with it."""
    found = {f"{START}.ipynb": editions.start_page("browser")}
    for name in NAMES:
        found[f"{name}.ipynb"] = editions.for_learner(name)
        found[f"solutions/{editions.solved_name(name)}.ipynb"] = editions.solved(name)
    return {
        path: with_recordings(notebook) if NEEDS_A_MODEL[3:] in path else notebook
        for path, notebook in found.items()
    }


def with_recordings(notebook: Notebook) -> Notebook:
    """After each cell that needs the pretrained model, what it showed when the course was built."""
    ran = json.loads((ROOT / "lessons" / f"{NEEDS_A_MODEL}.ipynb").read_bytes())
    outputs = {"".join(cell["source"]): cell.get("outputs") for cell in ran["cells"]}
    cells = []
    for cell in notebook["cells"]:
        cells.append(cell)
        if "if have_model():" in cell["source"]:
            cells.append(recording(outputs[cell["source"]]) | {"id": f"recorded-{len(cells)}"})
    return notebook | {"cells": cells}


def recording(outputs: list[dict]) -> Cell:
    parts, pictures = ["*Recorded on a machine that has the model:*"], {}
    for output in outputs:
        data = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
        if "image/png" in data:
            pictures[name := f"{len(pictures)}.png"] = {"image/png": data["image/png"]}
            parts.append(f"![{data['text/plain']}](attachment:{name})")
        else:
            parts.append(f"```text\n{data.get('text/plain') or ''.join(output['text'])}\n```")
    return sources.prose("\n\n".join(parts)) | {"attachments": pictures}


def python(out: Path, work: Path, wheel: Path, packages: Path | None) -> Path:
    """Pyodide, our packages, and the lock file that leads to them and to Pyodide's own."""
    from_npm(f"pyodide@{VERSION}", CORE_FILES, out)
    lock = json.loads((out / "pyodide-lock.json").read_bytes())
    complete(out / "python_stdlib.zip")
    del lock["packages"]["pydoc-data"]
    ours = dict(served(path, out) for path in [wheel, *wheels(PURE, work / "pure")])
    theirs = {name: entry for name, entry in lock["packages"].items() if name not in ours}
    if packages:
        theirs = {name: entry for name, entry in theirs.items() if has(packages, entry)}
        for entry in theirs.values():
            put(out / entry["file_name"], (packages / entry["file_name"]).read_bytes())
        if missing := needed(lock["packages"] | ours) - theirs.keys() - ours.keys():
            sys.exit(
                f"No site was written: --pyodide {packages} lacks Pyodide {VERSION}'s own "
                f"{', '.join(sorted(missing))}. Name that release's full distribution."
            )
    else:
        for entry in theirs.values():
            entry["file_name"] = PYODIDES_ADDRESS + entry["file_name"]
    put(out / "pyodide-lock.json", json.dumps(lock | {"packages": theirs | ours}).encode())
    return out / "pyodide-lock.json"


def served(wheel: Path, out: Path) -> tuple[str, dict]:
    """Under its hash, so that no browser takes an earlier build's file for it."""
    module, version = wheel.name.split("-")[:2]
    name, path = module.replace("_", "-"), f"{digest(wheel)[:12]}/{wheel.name}"
    put(out / path, wheel.read_bytes())
    entry = {"name": name, "version": version, "file_name": path, "sha256": digest(wheel)}
    entry |= {"install_dir": "site", "package_type": "package", "unvendored_tests": False}
    return name, entry | {"imports": [module], "depends": DEPENDS.get(name, [])}


def complete(library: Path) -> None:
    """Add Python's help pages, which the language models learn, and which Pyodide ships apart."""
    with zipfile.ZipFile(library, "a", zipfile.ZIP_DEFLATED) as archive:
        for file in Path(pydoc_data.__file__).parent.glob("*.py"):
            archive.write(file, f"pydoc_data/{file.name}")
        archive.writestr("sitecustomize.py", AT_START)


def needed(entries: dict[str, dict]) -> set[str]:
    names = ["tinynorm", *OF_THE_KERNEL]
    for name in names:
        names += {other.replace("_", "-") for other in entries[name]["depends"]} - set(names)
    return set(names)


def has(packages: Path, entry: dict) -> bool:
    path = packages / entry["file_name"]
    return path.is_file() and digest(path) == entry["sha256"]


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
