"""Announced QPs that have no match. tests/sim/test_matching.c has the daemons' protocol."""

from support import rdmactl
from support.claims import assert_only_owners_claims_count


def test_only_the_process_that_has_a_qp_can_claim_it(lab, daemons):
    shown = assert_only_owners_claims_count(lab)
    assert len(shown) == 10
    own = shown["main_thread"]
    assert (own["process"], own["peer"], own["device"]) == ("lab-claims", lab.b.ip, "rxe0")
    assert f"Cannot heal QPs with {lab.b.ip}: " in rdmactl(lab.a, "status", user="root").out
    assert "Cannot heal" in lab.a.run(["rdmactl", "show", own["id"]], check=False).out
    metrics = rdmactl(lab.a, "metrics").out
    assert f'rdmad_connections{{state="unmatched"}} {len(shown)}' in metrics
    assert f'rdmad_connections_by_mode{{mode="adopted"}} {len(shown)}' in metrics
    remaining = daemons.a.ask("drain", "rxe0")["remaining"]
    assert {conn["hindrance"] for conn in remaining} == {"unmatched"}
