import functools
import os
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest

from tests.support import installs, lite
from tests.support.browser import page_at
from tests.support.site import build, served


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """Gives the scripts' folder of a new environment with one extra. All workers share it."""
    pytest.importorskip("build"), pytest.importorskip("filelock")
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if os.environ.get("PYTEST_XDIST_WORKER") else folder
    return functools.partial(installs.environment, folder)


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return lite.packages(tmp_path_factory.mktemp("copies"))


@pytest.fixture(scope="session")
def site(tmp_path_factory, installed, packages):
    """Built once, with the `site` extra alone."""
    out, flags = tmp_path_factory.mktemp("server") / "sub-path", ["--pyodide", packages]
    done = build(out, *flags if packages else (), python=installed("site") / "python")
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture
def visit(site):
    """Opens a page. Afterwards: nothing went wrong, and only this site's files were asked for."""
    with served(site) as (address, requests), page_at("about:blank") as page:
        faults, server = [], urljoin(address, "/")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.accept() or dialog.message))
        page.context.on("request", lambda r: server in r.url or faults.append(r.url))
        yield lambda path: page.goto(address + path) and page
        assert [*filter(None, faults)] == []  # a question before leaving a page has no words
        for request in requests:
            method, target, _ = request.split()
            path = urlsplit(target).path
            assert method == "GET" and "secret" not in target
            is_probe = path == "/favicon.ico" or "/course/api/" in path  # for folders and languages
            assert (site.parent / path[1:]).exists() or is_probe, path
