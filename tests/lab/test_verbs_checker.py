"""lab-verbs-checker on bare verbs, which is the control for its runs under rdmactl run."""

import pytest

from support.checker import verbs_checkers

RETRY_EXCEEDED = 12
STYLES = [
    "",
    "separate-cqs shared-cqs events reregister no-atomics",
    "shared-cqs extended iova reregister",
    "separate-cqs extended events paced",
]


@pytest.mark.parametrize("style", STYLES)
def test_passes_without_a_fault(lab, style):
    checkers = verbs_checkers(lab, 2, *style.split())
    for end in checkers.ends:
        end.expect("progress", 20, messages=lambda count: count > 1000)
    finished = checkers.finish()
    assert any(totals["reads"] for totals in finished)
    for totals in finished:
        assert totals["messages"]["done"] and totals["writes"]["done"]
        assert bool(totals["atomics"]["done"]) == ("no-atomics" not in style)


@pytest.mark.parametrize("style", STYLES[:2])
def test_dies_in_a_black_hole(lab, style):
    checkers = verbs_checkers(lab, 2, *style.split())
    fault = lab.b.drop_rdma()
    for end in checkers.ends:
        assert end.process.wait(20) == RETRY_EXCEEDED
        end.expect("error", status=RETRY_EXCEEDED)
    assert fault.packets() > 0 and not checkers.violations()
