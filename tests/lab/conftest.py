"""The `lab` fixture: one boot for the whole run, and a reset after each test."""

import os
from typing import Generator, Iterator

import pytest

import harness
from harness import kernel

# Not options: pytest 7.2 reads those of a nested conftest.py only when it is given the path.
KERNEL = os.environ.get("LAB_KERNEL", kernel.DEFAULT)
BUILD_DIR = os.environ.get("LAB_BUILD_DIR")


@pytest.fixture(scope="session")
def booted_lab(pytestconfig: pytest.Config) -> Iterator[harness.Lab]:
    with harness.Lab(BUILD_DIR or pytestconfig.rootpath / "build", KERNEL) as lab:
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
