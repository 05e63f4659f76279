"""The website's pages for reading and its checker, in Chromium."""

import inspect
import shutil
import zipfile
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import tinynorm as tn
from tests.support.browser import BROWSER
from tests.support.helpers import ROOT
from tests.support.site import build, checked, paste
from tinynorm.course.sources import NAMES

pytest.importorskip("playwright")
pytestmark = [
    pytest.mark.skipif(not (BROWSER and shutil.which("npm")), reason="needs Chromium and npm"),
    pytest.mark.xdist_group("site"),
]


class Links(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.ids, self.links, self.loads = {""}, [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        for name in {"href", "src", "action"} & attributes.keys():
            (self.links if tag == "a" else self.loads).append(attributes[name])
        if tag == "img":
            assert " " in attributes["alt"], "every picture has words"


def test_no_link_is_broken_and_nothing_comes_from_another_host(site):
    pages = {path: Links(path) for path in site.rglob("*.html") if "course" not in path.parts}
    assert len(pages) > len(NAMES) + len([*ROOT.glob("docs/*.md")])
    for path, page in pages.items():
        assert [url for url in page.loads if urlsplit(url).netloc] == []
        for url in map(urlsplit, page.links + page.loads):
            if not url.scheme:
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                assert target.is_file() and target.is_relative_to(site), (path.name, url)
                assert target not in pages or unquote(url.fragment) in pages[target].ids, url


def test_a_lesson(visit):
    page = visit("lessons/03_l2_normalization.html")
    page.wait_for_selector("mjx-container")
    hint = page.locator("article details").first
    assert not hint.locator("p").first.is_visible()
    hint.locator("summary").click()
    assert hint.locator("p").first.is_visible()

    slider = page.locator(".tinynorm-slider").first
    before = slider.locator("img:visible").get_attribute("src")
    slider.locator("input").press("ArrowRight")
    assert slider.locator("img:visible").get_attribute("src") != before

    page.set_viewport_size({"width": 360, "height": 700})
    figure = page.locator(".cell_output img:visible").first
    figure.click()
    assert page.locator("dialog img").bounding_box()["width"] == int(figure.get_attribute("width"))
    page.click("dialog")
    assert not page.locator("dialog").is_visible()

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.locator(".theme-toggle:visible").click()
    assert page.evaluate(background) != light


def test_every_lessons_mathematics_is_set_and_fits_a_phone(visit):
    for name in NAMES:
        page = visit(f"lessons/{name}.html")
        page.set_viewport_size({"width": 360, "height": 700})
        page.evaluate("window.MathJax?.startup.promise")
        assert page.locator("mjx-merror").count() == 0, name
        prose = "\n".join(page.locator("article :is(p, summary)").all_inner_texts())
        assert "$" not in prose and "\\(" not in prose and "`" not in prose, name
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("barrier", "From formula to kernel"),
        ("BatchNorm derivation", "5. BatchNorm"),
        ("derive batch normalization backward", "5. BatchNorm"),
        ("layer norm gradient", "9. LayerNorm and RMSNorm"),
    ],
)
def test_search(query, found, visit):
    page = visit("index.html")
    page.fill("input[name=q]", query)
    page.press("input[name=q]", "Enter")
    page.wait_for_selector(".search-summary:has-text('found')")
    assert any(found in link for link in page.locator("ul.search li > a").all_inner_texts()[:3])


def test_the_wheel_and_its_command(visit):
    page = visit("index.html")
    with page.expect_download() as download:
        page.click("text=download the package")
    assert f'pip install "./{download.value.suggested_filename}[lessons]"' in page.inner_text(
        "article"
    )
    assert (
        "tinynorm/_course/source/my_library.py" in zipfile.ZipFile(download.value.path()).namelist()
    )


def test_a_layer_is_repaired_and_a_forward_derived_on_a_phone(visit):
    page = visit("docs/checker.html")
    page.set_viewport_size({"width": 360, "height": 700})
    page.select_option("#example", "Find the mistake: softmax, as a class")
    page.press("#code", "Control+Enter")
    assert "sum(axis=1" in page.inner_text("#answer ins")
    assert page.inner_text("#editor .suspect").strip().startswith("shared = ")
    page.click("#repair")
    assert page.is_visible("#stale")
    assert "is right" in checked(page) and not page.is_visible("#stale")

    page.select_option("#example", "Derive the backward: BatchNorm")
    checked(page)
    page.wait_for_selector("#answer mjx-container")
    assert page.locator("mjx-merror").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("#answer button").first.press("Enter")
    page.wait_for_selector("text=Copied")
    exec(page.evaluate("navigator.clipboard.readText()"), names := {})
    inputs = tuple(np.random.default_rng(0).normal(size=shape) for shape in [(5, 2), 2, 2])
    assert tn.gradcheck(tuple(f for f in names.values() if inspect.isfunction(f)), inputs)


def test_a_scripts_verdict_comes_first_and_its_line_is_scrolled_to(visit):
    page = visit("docs/checker.html")
    paste(page, "\n" * 200 + (ROOT / "examples" / "two_layers.py").read_text() + "\n" * 200)
    page.evaluate("""() => new MutationObserver(() => window.first ??= answer.textContent || null)
        .observe(answer, { childList: true })""")
    assert "The mistake is on" in checked(page)
    assert page.evaluate("first") == "your_code.py is wrong."
    line, editor = (page.locator(part).bounding_box() for part in ("#editor .suspect", "#editor"))
    assert editor["y"] < line["y"] < editor["y"] + editor["height"]


def test_a_layers_own_weights_and_a_scripts_plots(visit):
    """The checker's Python is newer than the tests', and has no Matplotlib."""
    page = visit("docs/checker.html")
    code = """class Linear:
        def __init__(self): self.W = np.random.randn(6, 3)
        def forward(self, x): self.x = x; return x @ self.W
        def backward(self, dy): dx = dy @ self.W.T; self.W -= 0.1 * {}.T @ dy; return dx"""
    for x, verdict in [("self.x", "is right"), ("abs(self.x)", "is wrong")]:
        paste(page, code.format(x), "x=(4, 6)")
        assert verdict in checked(page).partition("\n")[0]
    script = (ROOT / "examples" / "two_layers.py").read_text().replace("np.tanh(h) **", "h **")
    paste(page, f"import matplotlib.pyplot as plt\n{script}fig, ax = plt.subplots()\nax.plot(x)")
    assert "is right" in checked(page).partition("\n")[0]


def test_the_checker_with_troublesome_code(visit):
    page = visit("docs/checker.html")
    paste(page, "secret = 1\nwhile True: pass", "x=(3,)")
    page.click("#run")
    page.wait_for_selector("#status:text-is('Checking…')")
    page.click("#stop")
    assert page.inner_text("#status").startswith("Stopped.")

    markup = "<img src=x onerror=alert(1)></textarea>$$x$$"
    for code, said in [
        ("import torch", "imports torch, and this page has only NumPy"),
        ("def f(x)", "cannot read line 1"),
        ("def f(x):\n    return x @ np.ones(4)", "Line 2 fails on these inputs"),
        (f"raise ValueError('{markup}')", markup),
    ]:
        paste(page, code, "x=(3,)")
        assert said in checked(page)
        assert page.inner_text("#answer mark") == code.split("\n")[-1].strip()

    page.select_option("#example", index=2)
    page.press("#code", "x")
    page.reload()
    assert "class Softmax" in page.inner_text("#code")
    page.select_option("#example", "Your own code")
    page.reload()
    assert (page.inner_text("#code"), page.input_value("#inputs")) == (code, "x=(3,)")


def test_the_checker_says_when_it_cannot_load(visit, site):
    moved = (site / "_static" / "packages.zip").rename(site.parent / "packages.zip")
    try:
        page = visit("docs/checker.html")
        page.wait_for_selector("#status:has-text('try again')")
    finally:
        moved.rename(site / "_static" / "packages.zip")
    assert "is wrong" in checked(page)


def test_a_folder_that_holds_something_else_is_refused(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert "holds something else" in build(tmp_path).stderr
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_folder_without_pyodides_packages_is_refused(tmp_path, installed):
    (tmp_path / "numpy-2.0.2-cp312-cp312-pyodide_2024_0_wasm32.whl").write_text("not the real one")
    done = build(tmp_path / "out", "--pyodide", tmp_path, python=installed("site") / "python")
    assert "lacks" in done.stderr and "numpy" in done.stderr and not (tmp_path / "out").exists()
