"""A built site under a sub-path of a local server."""

import functools
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.helpers import ROOT


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.requestline)


@contextmanager
def served(site):
    """The site's address, and the list of requests that the server has had."""
    handler = functools.partial(Quiet, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{site.name}/", server.requests
        finally:
            server.shutdown()


def checked(page):
    """Press Check, and wait for the answer."""
    page.click("#run")
    page.wait_for_selector("#status:text-is('Done.')", timeout=400_000)
    return page.inner_text("#answer")


def paste(page, code, inputs=""):
    page.select_option("#example", "Your own code")
    page.fill("#inputs", inputs)
    page.focus("#code")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(code)


def build(out, *flags, python=sys.executable):
    command = [python, ROOT / "docs" / "build_site.py", out, *flags]
    return subprocess.run(command, capture_output=True, text=True)
