"""The `lab` fixture: one boot for the whole run, and a reset after each test."""

from typing import Generator, Iterator

import pytest

import harness
from harness import kernel


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kernel", choices=list(kernel.METAPACKAGES), default=kernel.DEFAULT,
                     help="the guests' Linux series (default: %(default)s)")
    parser.addoption("--build-dir", help="the meson build to stage (default: build/)")


def pytest_report_header(config: pytest.Config) -> str:
    return f"guests: Linux {config.getoption('kernel')}"


@pytest.fixture(scope="session")
def booted_lab(pytestconfig: pytest.Config) -> Iterator[harness.Lab]:
    build_dir = pytestconfig.getoption("build_dir") or pytestconfig.rootpath / "build"
    with harness.Lab(build_dir, pytestconfig.getoption("kernel")) as lab:
        yield lab


@pytest.fixture
def lab(booted_lab: harness.Lab) -> Iterator[harness.Lab]:
    yield booted_lab
    booted_lab.reset()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator:
    report = (yield).get_result()
    booted = getattr(item, "funcargs", {}).get("booted_lab")
    if report.failed and booted and (transcript := booted.transcript()):
        report.sections.append(("Processes in the guests", transcript))
