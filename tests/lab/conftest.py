"""The fixtures. There is one boot for the whole run, and a reset after each test."""

import os
import signal
from pathlib import Path
from typing import Callable, Generator, Iterator

import pytest

import harness
import support
from harness import kernel

# Not options: pytest 7.2 reads those of a nested conftest.py only when it is given the path.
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


@pytest.fixture
def lab(booted_lab: harness.Lab) -> Iterator[harness.Lab]:
    yield booted_lab
    booted_lab.reset()


@pytest.fixture
def daemons(lab: harness.Lab) -> Iterator[support.Daemons]:
    """A daemon on each guest. Neither may have crashed by the end of the test."""
    both = support.start_daemons(lab)
    yield both
    for daemon in both:
        assert daemon.process.status in (None, 0, -signal.SIGKILL), daemon.process.transcript()


@pytest.fixture
def figure(request: pytest.FixtureRequest) -> Callable[[str], None]:
    """Notes a measurement, for the end of the run's output."""
    return lambda text: figures.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter) -> None:
    if figures:
        terminalreporter.section("Measured")
        terminalreporter.line("\n".join(figures))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator:
    report = (yield).get_result()
    booted = getattr(item, "funcargs", {}).get("booted_lab")
    if report.failed and booted and (transcript := booted.transcript()):
        report.sections.append(("Processes in the guests", transcript))
