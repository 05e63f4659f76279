"""The course in JupyterLite. `python -m benchmarks.browser` runs all the other lessons."""

import json
import zipfile

import pytest

from tests.slow.test_site import pytestmark  # noqa: F401
from tests.support import lite
from tests.support.browser import PANEL, do, page_at, showing
from tests.support.site import served
from tinynorm import lesson
from tinynorm.cli import main
from tinynorm.course.progress import verdicts
from tinynorm.course.sources import CORE

FIRST, SECOND, LAST = (f"{name}.ipynb" for name in (CORE[0], CORE[1], CORE[-1]))


@pytest.fixture(autouse=True)
def needs_packages(packages):
    if packages is None:
        pytest.skip(f"needs a copy of Pyodide's packages, and pip cannot get {lite.COPIES}")


def take_solutions(page, *names):
    for name in names:
        solved = f"solutions/{name.replace('_', '_solved_', 1)}"
        page.evaluate(
            """async ([from, to]) => {
                const { contents } = jupyterapp.serviceManager;
                const { content } = await contents.get(from, { content: true });
                await contents.save(to, { type: "notebook", format: "json", content });
            }""",
            [solved, name],
        )


def downloaded(page, folder):
    with page.expect_download() as download:
        page.click("text=Download my work")
    zipfile.ZipFile(download.value.path()).extractall(folder)
    return folder / "tinynorm-lessons"


def test_the_first_and_the_last_of_the_core(visit, tmp_path):
    page = visit(f"lessons/{CORE[0]}.html")
    page.click("text=Do this lesson in your browser")
    showing(page, FIRST).locator("a", has_text="the solution").first.click()
    area = showing(page, "01_solved")
    ran = lite.run_through(page)
    assert (lite.errors(ran), set(verdicts(ran).values())) == ([], {"right"})
    slider = area.locator(".tinynorm-slider")
    before = slider.locator("img:visible").get_attribute("src")
    slider.locator("input").fill("2")
    assert slider.locator("img:visible").get_attribute("src") != before

    take_solutions(page, SECOND, LAST)
    showing(visit(f"course/lab/index.html?path={LAST}"), LAST)
    ran = lite.run_through(page)
    assert (lite.errors(ran), set(verdicts(ran).values())) == ([], {"right"})
    assert "2 of its 10 pieces are yours" in json.dumps(ran)
    library = (downloaded(page, tmp_path) / "my_library.py").read_text(encoding="utf-8")
    assert "# Mine, from lesson 2" in library


def test_work_lasts_and_can_be_taken_away(site, tmp_path):
    profile, newer = tmp_path / "profile", [site / "course" / "files" / n for n in (FIRST, SECOND)]
    is_saved = f"!{PANEL}.context.model.dirty"
    with served(site) as (address, _):
        with page_at("about:blank", profile=profile) as page:
            lite.opened(page, address, SECOND)  # and only looked at
            page.wait_for_timeout(4000)
            page.click(f".jp-DirListing-item[title*='{FIRST}']", click_count=2)
            area = showing(page, FIRST)
            area.locator(".cm-content", has_text="def by_hand").first.click()
            for key in ("Control+End", "Shift+Home"):
                page.keyboard.press(key)
            page.keyboard.type("return a * b + a * b * b + a * b, a * a * b + a * a")
            lite.run_through(page)
            assert "Not right yet" in area.inner_text()
            page.wait_for_function(is_saved)
            page.reload()
            showing(page, FIRST)
            assert verdicts(lite.notebook(page))["1"] == "wrong"

        texts = [path.read_bytes() for path in newer]
        try:
            for path, text in zip(newer, texts):
                path.write_bytes(text.replace(b"Allow about", b"A newer edition: allow about"))
            with page_at("about:blank", profile=profile) as page:
                page.context.new_cdp_session(page).send("Network.clearBrowserCache")
                lite.opened(page, address, "00_start_here.ipynb")
                assert "1 wrong" in json.dumps(lite.run_through(page))
                do(page, "docmanager:save")
                folder = downloaded(page, tmp_path)
                lite.opened(other := page.context.new_page(), address, SECOND)
                assert page.is_visible("text=open in another tab")
                upload = {"name": SECOND, "mimeType": "text/plain", "buffer": texts[0]}
                with other.expect_file_chooser() as chooser:
                    other.get_by_title("Upload Files").first.click()
                chooser.value.set_files(upload)
                other.click("button:has-text('Overwrite')")
                other.wait_for_selector(".jp-Notebook h1:has-text('1. The tape')")
        finally:
            for path, text in zip(newer, texts):
                path.write_bytes(text)

    own, untouched = ((folder / name).read_bytes() for name in (FIRST, SECOND))
    assert b"a * a * b + a * a" in own and b"newer edition" not in own
    assert b"newer edition" in untouched
    assert main(["lessons", str(folder), "--no-open"]) == 0
    assert (folder / FIRST).read_bytes() == own
    assert "1 wrong" in (told := repr(lesson.progress(folder))) and "older" not in told
