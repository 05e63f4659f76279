"""Sphinx's settings. docs/build_site.py lays out the pages, and runs it."""

from pathlib import Path
from typing import Any

project = html_title = "tinynorm"
extensions = ["myst_nb", "sphinx.ext.githubpages"]

myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks in the repository have their outputs
nb_render_markdown_format = "myst"
smartquotes = False
# A lesson may open with an exercise's small heading, and the digits' credit is in no menu.
suppress_warnings = ["myst.header", "toc.not_included"]

mathjax_path = "mathjax/es5/tex-chtml-full.js"
# The menu can load from another host, and these packages let a formula hold links.
mathjax3_config = {
    "options": {"enableMenu": False},
    "tex": {"packages": {"[-]": ["html", "require"]}},
}

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_js_files = [("figures.js", {"type": "module"})]
html_search_scorer = str(Path(__file__).with_name("scorer.js"))
html_copy_source = html_show_copyright = False


def with_checker(app: Any, page: str, template: str, context: dict, tree: Any) -> None:
    if page == "docs/checker":
        context["has_maths_elements"] = True  # there will be, once it has an answer
        app.add_js_file("checker.js", type="module")


def setup(app: Any) -> None:
    app.connect("html-page-context", with_checker, priority=100)
