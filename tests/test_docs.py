"""The `python` and `sh` examples of each page run, in order, on the demo's files.

So do those of earlier releases, because a program that followed their docs must keep working.
An example that is one `lately serve` runs until the page ends, on a free port in place of 8000.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import ROOT
from serving import Server

from lately.cli.demo import bookshop

EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)\s]+)")
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
RELEASED = sorted(ROOT.glob("tests/stored/examples/*.md"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page_path",
    [path for path in PAGES + RELEASED if EXAMPLE.search(path.read_text())],
    ids=lambda path: path.name,
)
def test_examples_run(page_path, tmp_path, monkeypatch, request):
    for name, frame in zip(["ratings.csv", "items.csv"], bookshop(), strict=True):
        frame.write_csv(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "example"}
    address = ""
    for language, code in EXAMPLE.findall(page_path.read_text()):
        if language == "python":
            exec(code, names)
        elif code.startswith("lately serve"):
            if not shutil.which("curl"):
                pytest.skip("curl is not installed")
            model, *options = shlex.split(code.removeprefix("lately serve"))
            server = Server(tmp_path / model, *options)
            request.addfinalizer(server.stop)
            address = server.base_url.netloc.decode()
            monkeypatch.setenv("no_proxy", server.base_url.host)
        else:
            code = code.replace("localhost:8000", address)
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    def leads_somewhere(page, link):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    links = [(page, link) for page in PAGES for link in LINK.findall(page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []
