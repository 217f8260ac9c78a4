"""The daemon's check that an announced QP is its caller's, which depends on the kernel."""

import json

from harness import Lab, wait_until

from . import schema
from .records import Records
from .users import spawn_as_other

OWN = "main_thread", "exited_thread", "exited_thread_with_its_own_pd", "live_thread"
NOT_OWN = "wrong_remote_qpn", "no_such_qp"


def assert_only_owners_claims_count(lab: Lab) -> dict[str, dict]:
    """Both hosts have a daemon. Returns host-a's connections, by the kind of claim."""
    def all_have_obstacles() -> dict[str, dict] | None:
        status = json.loads(lab.a.run(["rdmactl", "status", "--json"]).out)
        schema.validate(status)
        shown = {conn["id"]: conn for conn in status["connections"] if conn["obstacle"]}
        if len(shown) < len(claims):
            return None
        return {claim["case"]: shown[claim["id"]] for claim in claims}

    owner = Records(lab.a.spawn(["lab-claims", lab.a.ip, lab.b.ip]))
    claims = [owner.expect("claimed", case=kind) for kind in OWN + NOT_OWN]
    for claim in [claim for claim in claims if claim["case"] in OWN]:
        other = Records(spawn_as_other(lab.a, "lab-claims", lab.a.ip, lab.b.ip, claim["qpn"]))
        claims.append(other.expect("claimed") | {"case": "foreign_" + claim["case"]})
    shown = wait_until(all_have_obstacles, 20, "the daemons to judge every claim")
    for kind, conn in shown.items():
        assert (conn["state"], conn["mode"]) == ("unmatched", "adopted"), conn
        assert conn["obstacle"]["reason"] == ("not_adopted" if kind in OWN else "not_owner"), kind
    return shown
