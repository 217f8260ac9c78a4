"""lib/adopt/cm_relay.c against the real librdmacm. programs/cm_relay_cases.c has the checks."""

import pytest

from harness import wait_until
from support import PORT

CASES = ["relayed", "own-qp", "away", "away-later", "pending", "unacknowledged", "migrated",
         "synchronous", "synchronous-relayed", "channel-destroyed"]


def connect(lab, case, port=PORT):
    peer = lab.b.spawn(["lab-cm-peer", "accept", lab.b.ip, port, "text"], "app")
    peer.expect("listening")
    program = lab.a.spawn(["lab-cm-relay", case, lab.b.ip, port], "app")
    program.expect("connected")
    return program, peer


def run_all(programs):
    for program in programs:
        program.send("go")
    for program in programs:
        assert program.wait(20) == 0, program.transcript()


def test_one_disconnect_is_delivered_in_a_black_hole(lab):
    programs = [connect(lab, case, PORT + i)[0] for i, case in enumerate(CASES)]
    fault = lab.b.drop_rdma()
    run_all(programs)
    assert fault.packets() > 0


def test_one_disconnect_is_delivered_with_every_link_down(lab):
    programs = [connect(lab, case, PORT + i)[0]
                for i, case in enumerate(["relayed", "away", "synchronous"])]
    for interface in "eth0", "eth1":
        lab.a.set_link(interface, False)
    wait_until(lambda: "ACTIVE" not in lab.a.run(["rdma", "link"]).out, 5, "the ports to be down")
    run_all(programs)


@pytest.mark.parametrize("case", ["relay-first", "cm-first"])
def test_disconnect_that_comes_both_ways_is_delivered_once(lab, case):
    program, peer = connect(lab, case)
    program.send("go")
    program.expect("waiting for the peer to exit")
    peer.close_stdin()
    assert peer.wait() == 0
    run_all([program])
