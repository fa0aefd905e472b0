"""Rules for the whole suite: nothing skips in CI, and no test touches the user's own data."""

import os
import subprocess
import sys

import pytest


def _fail_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"No test may skip in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.fixture(autouse=True)
def _private_data_directories(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("xdg")
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))


def pytest_sessionstart(session):
    """Compile once, before the workers start, so that no test waits for it or finds it in a log."""
    if not hasattr(session.config, "workerinput"):
        subprocess.run(
            [sys.executable, "-c", "from streamseg.runtime.resources import warm_up; warm_up()"], check=True
        )
