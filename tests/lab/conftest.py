"""The lab's pytest fixtures. The guests boot once for the whole run, and are reset after each test.

docs/testing.md explains how to write a test.
"""

import os
import signal
from pathlib import Path
from typing import Callable, Generator, Iterator

import pytest

import harness
import support
from harness import kernel
from support import schema

# These are not options, because pytest 7.2 reads a nested conftest.py's only if given its path.
KERNEL = os.environ.get("LAB_KERNEL", kernel.DEFAULT)
BUILD_DIR = os.environ.get("LAB_BUILD_DIR")

figures: list[str] = []


@pytest.fixture(scope="session")
def build_dir(pytestconfig: pytest.Config) -> Path:
    return Path(BUILD_DIR or pytestconfig.rootpath / "build").absolute()


@pytest.fixture(scope="session")
def booted_lab(build_dir: Path) -> Iterator[harness.Lab]:
    with harness.Lab(build_dir, KERNEL) as lab:
        yield lab


def check_alive(daemons: support.Daemons) -> None:
    for daemon in daemons:
        assert daemon.process.status in (None, 0, -signal.SIGKILL), daemon.process.transcript()


@pytest.fixture(scope="module")
def shared_daemons(booted_lab: harness.Lab) -> Iterator[support.Daemons]:
    """For a whole module whose tests leave the daemons and the network's settings alone."""
    try:
        yield support.start_daemons(booted_lab)
    finally:
        booted_lab.reset()


@pytest.fixture
def lab(request: pytest.FixtureRequest, booted_lab: harness.Lab) -> Iterator[harness.Lab]:
    if "shared_daemons" in request.fixturenames:
        with booted_lab.a.scope(), booted_lab.b.scope():
            yield booted_lab
            schema.validate_events(booted_lab)
        return
    try:
        yield booted_lab
        schema.validate_events(booted_lab)
    finally:
        booted_lab.reset()


@pytest.fixture
def sysctl(lab):
    """Writes files under /proc/sys, and puts their values back afterwards."""
    before = []

    def write(settings, hosts=lab.hosts):
        for host in hosts:
            for name, value in settings.items():
                before.append((host, name, host.read(f"/proc/sys/{name}")))
                host.write(f"/proc/sys/{name}", str(value))

    yield write
    for host, name, value in reversed(before):
        host.write(f"/proc/sys/{name}", value)


@pytest.fixture
def daemons(request: pytest.FixtureRequest, lab: harness.Lab) -> Iterator[support.Daemons]:
    """A daemon on each guest. Neither may have crashed by the end of the test."""
    if "shared_daemons" in request.fixturenames:
        both = request.getfixturevalue("shared_daemons")
        harness.wait_until(both.resubscribe, 20, "the last test's connections to be gone")
    else:
        both = support.start_daemons(lab)
    yield both
    check_alive(both)


@pytest.fixture
def figure(request: pytest.FixtureRequest) -> Callable[[str], None]:
    """Notes a measurement, for the end of the run's output."""
    return lambda text: figures.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter) -> None:
    if schema.seen:
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(schema.seen.items()))
        figures.append(f"valid by the schema: {counts}")
    if figures:
        terminalreporter.section("Measured")
        terminalreporter.line("\n".join(figures))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator:
    report = (yield).get_result()
    booted = getattr(item, "funcargs", {}).get("booted_lab")
    if report.failed and booted and (transcript := booted.transcript()):
        report.sections.append(("Processes in the guests", transcript))
