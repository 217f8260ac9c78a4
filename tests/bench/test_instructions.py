"""Holds the data path to its instruction counts. ./dev instructions runs this, without guests.

Callgrind's counts are deterministic, so these are limits and not benchmarks. They are for
Debian 12's gcc at -O2 on x86-64, which is how ./dev configures build/.
"""

from pathlib import Path

import pytest

from driver import adopted_counts, counted
from driver.plan import Plan

PLAN = Plan(Path(__file__).parents[2] / "build/tests/bench")

# The most instructions that a request may take over bare verbs: alone, and in a batch of 16.
# Each is at most 5% above the count in docs/performance.md.
LIMITS = {
    ("managed", "send"): (109, 54),
    ("managed", "write"): (115, 60),
    ("managed", "receive"): (107, 49),
    ("managed", "inline"): (120, 60),
    ("managed", "read"): (123, 60),
    ("managed", "atomic"): (154, 113),
    ("managed", "gather"): (160, 109),
    ("managed", "scatter"): (156, 66),
    ("grouped", "send"): (160, 66),
    ("pooled", "receive"): (677, 398),
}
ADOPTED_LIMITS = {
    ("plain", "send"): (199, 67),
    ("plain", "write"): (200, 73),
    ("plain", "receive"): (197, 61),
    ("plain", "inline"): (200, 70),
    ("plain", "read"): (214, 73),
    ("plain", "atomic"): (244, 126),
    ("plain", "gather"): (257, 124),
    ("plain", "scatter"): (247, 80),
    ("unsignalled", "write"): (118, 73),
    ("shared", "receive"): (388, 186),
    ("extended", "write"): (447, 300),
}
EMPTY_POLL_LIMIT = 72


@pytest.mark.parametrize("batch", counted.INSTRUCTIONS_OVER_BARE)
@pytest.mark.parametrize("mode, operation", counted.MANAGED_CASES)
def test_managed_request_stays_within_its_limit(mode: str, operation: str, batch: int) -> None:
    limit = LIMITS[mode, operation][batch > 1]
    assert 0 < counted.over_bare(PLAN.programs, mode, operation, batch) <= limit


def test_managed_mode_makes_no_system_call_and_no_allocation() -> None:
    *_, system_calls, allocating = counted.instructions(PLAN)
    assert system_calls.ours == allocating.ours == [0]


@pytest.mark.parametrize("batch", adopted_counts.INSTRUCTIONS_OVER_BARE)
@pytest.mark.parametrize("style, operation", adopted_counts.CASES)
def test_adopted_request_stays_within_its_limit(style: str, operation: str, batch: int) -> None:
    limit = ADOPTED_LIMITS[style, operation][batch > 1]
    assert 0 < adopted_counts.over_bare(PLAN.programs, style, operation, batch) <= limit


def test_adopted_poll_of_an_empty_cq_stays_within_its_limit() -> None:
    over = adopted_counts.over_bare(PLAN.programs, *adopted_counts.EMPTY_POLL, 1)
    assert 0 < over <= EMPTY_POLL_LIMIT


def test_layer_makes_no_system_call_and_no_allocation() -> None:
    *_, system_calls, allocating = adopted_counts.instructions(PLAN)
    assert system_calls.ours == allocating.ours == [0]


def test_raw_mode_adds_no_instruction() -> None:
    assert [figure.ours for figure in counted.raw(PLAN)] == [[0]]


def test_profile_would_show_system_calls_and_allocations() -> None:
    profile = counted.callgrind([PLAN.programs / "bench-core", 1, 2], "main")
    assert profile.system_calls > 0
    assert any(map(counted.ALLOCATOR.search, profile.instructions))
