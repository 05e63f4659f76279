"""The pages for reading: the README, the docs and the lessons, through Sphinx."""

import html
import json
import re
import sys
from pathlib import Path

from building.checker import form
from building.tools import ROOT, SITE, from_npm, put, run
from tinynorm.course import sources
from tinynorm.course.sources import START

# Pages keep their places in the repository, so that the links between them hold here too.
COPIED = [
    "CHANGELOG.md",
    "docs/*.md",
    "lessons/README.md",
    "figures/*.png",
    "LICENSE",
    "tinynorm/toy/data/*.md",
]
MATHJAX = "mathjax@3.2.2", ["es5/tex-chtml-full.js", "es5/output/chtml/fonts/woff-v2/*", "LICENSE"]
LAB = "course/lab/index.html?path={}.ipynb"


def build(site: Path, work: Path, wheel: str) -> None:
    lay_out(work / "source", wheel)
    from_npm(*MATHJAX, site / "_static" / "mathjax")
    # -W makes an error of every warning, such as one about a link that leads nowhere.
    run(
        sys.executable,
        "-m",
        "sphinx",
        "-Wq",
        "-d",
        "doctrees",
        "-c",
        SITE,
        "source",
        site,
        cwd=work,
    )


def lay_out(source: Path, wheel: str) -> None:
    for path in (path for pattern in COPIED for path in ROOT.glob(pattern)):
        put(source / path.relative_to(ROOT), path.read_bytes())
    put(source / "index.md", (ROOT / "README.md").read_bytes() + menus().encode())
    fill(source / "docs" / "checker.md", "form", form())
    fill(source / "index.md", "start", begin("") + install(wheel, ""))
    fill(source / "lessons" / "README.md", "start", begin("../") + install(wheel, "../"))
    for name in sources.NAMES:
        put(source / "lessons" / f"{name}.ipynb", json.dumps(lesson(name)).encode())


def menus() -> str:
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    manual = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/*.md")]
    manual.sort(key=lambda page: readme.rfind(f"]({page})"))  # as in the README's table
    manual.remove("docs/checker.md")
    lists = {
        "Try it": ["docs/checker"],
        "The course": ["Syllabus <lessons/README>", "lessons/[0-9]*"],
        "The manual": [*manual, "CHANGELOG.md"],
    }
    return "".join(
        "\n".join(["\n```{toctree}\n:hidden:\n:glob:", f":caption: {caption}", *pages, "```"])
        for caption, pages in lists.items()
    )


def fill(page: Path, place: str, markup: str) -> None:
    """Put HTML in place of what a page says between two comments for those who read it as text."""
    text = page.read_text(encoding="utf-8")
    start, stop = text.index(f"<!-- {place} -->"), text.index(f"<!-- end of {place} -->")
    put(page, f"{text[:start]}```{{raw}} html\n{markup}\n```\n{text[stop:]}".encode())


def begin(top: str) -> str:
    link = f'<a class="go" href="{top}{LAB.format(START)}">Take the course in your browser</a>'
    return f"<p>{link} There is nothing to install.</p>"


def install(wheel: str, top: str) -> str:
    return (
        f'<p>For your own machine, <a href="{top}{wheel}" download>download the package</a>. Then, '
        "in that folder and with Python 3.11 or later:</p>"
        f'<div class="highlight"><pre>pip install "./{wheel}[lessons]"\n'
        "tinynorm lessons</pre></div>"
    )


def lesson(name: str) -> dict:
    notebook = json.loads((ROOT / "lessons" / f"{name}.ipynb").read_bytes())
    bar = "".join(notebook["cells"][1]["source"]).partition("\n")[0]
    link = f'<a class="go" href="../{LAB.format(name)}">Do this lesson in your browser</a>'
    notebook["cells"][1]["source"] = f"{keywords(name)}\n\n<p>{link}</p>\n\n{bar}"
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            with_alt_text(output)
    return notebook


def keywords(name: str) -> str:
    """What people call a lesson's subject, for the search, which finds whole words only."""
    title = sources.title(name)
    words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])", title) + ["normalization"] * ("orm" in title)
    words += ["derive", "derivation", "derivative", "backprop", "backpropagation", "formula"]
    return f"```{{eval-rst}}\n.. meta::\n   :keywords: {', '.join(words).lower()}\n```"


def with_alt_text(output: dict) -> None:
    """MyST-NB would drop a figure's words and its width, so give it the figure as HTML."""
    if about := output.get("metadata", {}).get("image/png"):
        image = f'<img src="data:image/png;base64,{"".join(output["data"]["image/png"])}"'
        image += f' alt="{html.escape(about["alt"])}" width="{about["width"]}">'
        output["data"].setdefault("text/html", image)
    if drawing := output.get("data", {}).get("image/svg+xml"):
        output["data"]["text/html"] = drawing
