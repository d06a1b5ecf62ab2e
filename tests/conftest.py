import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("LATELY_DATA", ROOT.parent / "shared" / "data")).resolve()
COMMAND = [sys.executable, "-m", "lately"]
AS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("LATELY_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public data sets are not in {DATA}; set LATELY_DATA")
    return DATA


@pytest.fixture(scope="session")
def run():
    """Run the command. It must exit with `status`, and never with a traceback."""

    def run(*words, status=0, **options):
        done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A PostgreSQL server of our own, on loopback."""

    def __init__(self, programs):
        self.programs, self.port = programs, free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lately-postgres-"))
        if AS_ROOT:  # it refuses to run as root
            shutil.chown(self.folder, "postgres")
        self._call("initdb", "-D", "data", "-U", "lately", "-A", "trust", "-E", "UTF8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._call("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._call("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "lately", name)
        return f"postgresql://lately@127.0.0.1:{self.port}/{name}"

    def _call(self, program, *words):
        user = "postgres" if AS_ROOT else None
        subprocess.run(
            [self.programs / program, *words], cwd=self.folder, user=user, check=True, capture_output=True
        )


@pytest.fixture(scope="session")
def postgres_server():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")][0]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    server = Postgres(Path(found).resolve().parent)
    server.start()
    yield server
    server.stop()
    shutil.rmtree(server.folder)


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(viewport={"width": 1200, "height": 900})
        browser.close()
