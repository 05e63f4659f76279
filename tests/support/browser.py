"""`tinynorm lessons` in a terminal of its own, and a real browser to drive its JupyterLab."""

import json
import os
import shutil
import sys
from contextlib import contextmanager

BROWSER = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',
    "apputils-extension/notification": '{"fetchNews": "false", "checkForUpdates": false}',
}
CONFIG = {
    "ServerApp": {"ip": "127.0.0.1", "port": 0},
    "LabApp": {"open_browser": False, "expose_app_in_browser": True},
}
CONFIG["LabApp"]["extension_manager"] = "readonly"  # which would otherwise go online
PANEL = "window.jupyterapp?.shell?.currentWidget"


@contextmanager
def lessons(folder):
    """The running command, and the address that it printed. Jupyter's own files go in `folder`."""
    import pexpect

    home = folder / ".jupyter"
    for plugin, text in SETTINGS.items():
        path = home / "lab" / "user-settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (home / "jupyter_lab_config.json").write_text(json.dumps(CONFIG))
    env = os.environ | {"JUPYTER_CONFIG_DIR": str(home), "JUPYTER_DATA_DIR": str(home / "data")}
    options = {"cwd": folder, "env": env, "timeout": 120, "encoding": "utf-8"}
    terminal = pexpect.spawn(sys.executable, ["-m", "tinynorm", "lessons"], **options)
    try:
        terminal.expect(r"http://127\.0\.0\.1:[1-9]\d*/\S+token=\w+(?=\s)")
        yield terminal, terminal.after
    finally:
        if terminal.isalive():
            terminal.kill(15)
            terminal.expect(pexpect.EOF)
        terminal.close()


@contextmanager
def page_at(address, height=1000, profile=""):
    """`profile` is a folder in which the browser keeps its storage, for another start."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        options = {"executable_path": BROWSER, "viewport": {"width": 1280, "height": height}}
        browser = playwright.chromium.launch_persistent_context(profile, **options)
        page = browser.pages[0]
        browser.set_default_timeout(120_000)
        page.goto(address)
        yield page
        browser.close()


def showing(page, name):
    """The notebook in front, once it is this one and its kernel is ready."""
    page.wait_for_function("window.jupyterapp")
    page.evaluate("async () => { await jupyterapp.restored }")  # which may bring others in front
    is_it = f"{PANEL}?.context?.path.includes('{name}')"
    is_ready = f"{PANEL}.sessionContext.session?.kernel?.status == 'idle'"
    panel = page.wait_for_function(f"{is_it} && {is_ready} && {PANEL}.id").json_value()
    return page.locator(f"[id='{panel}']")


def do(page, command):
    page.evaluate("async command => { await window.jupyterapp.commands.execute(command) }", command)


def run_all(page):
    do(page, "notebook:run-all-cells")
    page.wait_for_function(f"!{PANEL}.node.innerText.includes('[*]')")
