"""Drives a real JupyterLab in a real browser."""

import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import nbformat

EXTENSION = Path(__file__).parents[1] / "widgets/labextension"
BROWSERS = ("chromium", "chromium-browser", "google-chrome", "microsoft-edge")
QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def launch_browser(playwright):
    """The system's Chromium, or else the one that Playwright installs for this user."""
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None and not Path(playwright.chromium.executable_path).exists():
        subprocess.run(
            [sys.executable, "-m", "playwright", "install", "chromium"], check=False, timeout=200
        )
    if path is None and not Path(playwright.chromium.executable_path).exists():
        return None
    return playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def serve(folder):
    """Runs `hal-explore lab` with settings of its own, and gives its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token, programs = secrets.token_hex(), Path(sys.executable).parent
    options = [
        *(
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            f"--IdentityProvider.token={token}",
        ),
        *(
            "--LabApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.extension_manager=readonly",
        ),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    settings = {f"JUPYTER_{each}_DIR": str(folder / each) for each in ("CONFIG", "DATA", "RUNTIME")}
    overrides = folder / "CONFIG/lab/user-settings/@jupyterlab"
    for plugin, text in {
        "apputils-extension/notification": '{"fetchNews": "false"}',
        "notebook-extension/tracker": '{"windowingMode": "none"}',
    }.items():
        (overrides / plugin).parent.mkdir(parents=True, exist_ok=True)
        (overrides / f"{plugin}.jupyterlab-settings").write_text(text)
    # The debugger logs an error if the kernel restarts while it is asking for its state.
    (folder / "CONFIG/labconfig").mkdir(exist_ok=True)
    (folder / "CONFIG/labconfig/page_config.json").write_text(
        '{"disabledExtensions": {"@jupyterlab/debugger-extension": true}}'
    )
    # An editable install has only a copy of our extension, which may be out of date.
    shutil.copytree(EXTENSION, folder / "DATA/labextensions/hal-explore", dirs_exist_ok=True)
    command = [programs / "hal-explore", "lab", "--folder", folder / "course", *options]
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        address = f"http://127.0.0.1:{port}"
        for _ in range(600):
            try:
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"{address}/api"
                ).close()
                break
            except OSError:
                assert server.poll() is None, (folder / "server.log").read_text()
                time.sleep(0.1)
        yield address, token
    finally:
        server.terminate()
        server.wait()


class Notebook:
    def __init__(self, browser, url, width=1200, height=1400):
        self.page = browser.new_page(viewport={"width": width, "height": height})
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda x: x.type == "error" and self.errors.append(x.text))
        self.page.on("dialog", lambda x: (self.errors.append(f"alert: {x.message}"), x.dismiss()))
        own = re.match("http://[^/]+", url)[0], "blob:", "data:"
        self.page.on("request", lambda x: x.url.startswith(own) or self.errors.append(x.url))
        self.page.goto(url)
        self._wait_for_kernel()

    def reload(self):
        self.page.reload()
        self._wait_for_kernel()

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=90_000,
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }",
            [name, arguments],
        )

    def run(self, source):
        """Starts a new last cell, and does not wait for it."""
        self.page.evaluate(
            """(source) => {
                const notebook = window.jupyterapp.shell.currentWidget.content;
                notebook.model.sharedModel.addCell({cell_type: "code", source});
                notebook.activeCellIndex = notebook.widgets.length - 1;
                window.jupyterapp.commands.execute("notebook:run-cell");
            }""",
            source,
        )

    def cell(self, source):
        """The last cell that contains this text."""
        cells = self.page.locator(".jp-NotebookPanel:visible .jp-CodeCell")
        sources = self.page.evaluate(
            "window.jupyterapp.shell.currentWidget.content.widgets.filter(c => c.model.type === 'code').map(c => c.model.sharedModel.getSource())"
        )
        cell = cells.nth(max(i for i, text in enumerate(sources) if source in text))
        cell.scroll_into_view_if_needed()
        return cell

    def output(self, source):
        return self.cell(source).locator(".jp-Cell-outputArea")

    def evaluate(self, expression):
        """The `repr` of an expression in the notebook's kernel."""
        reply = self.page.evaluate(
            """async (code) => (await window.jupyterapp.shell.currentWidget.sessionContext.session.kernel
                .requestExecute({code: "", silent: true, user_expressions: {code}}).done).content""",
            expression,
        )
        return reply["user_expressions"]["code"]["data"]["text/plain"]


def write_notebook(path, cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(each) for each in cells], metadata=kernel
        ),
        path,
    )
