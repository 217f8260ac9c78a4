"""The lab itself works, shown with rdma-core's rping and nothing of ours."""

import re

import harness
from support import start_rping

LAST_REPLY = "rdma-ping-2:"


def test_rping_passes_in_jumbo_frames_over_ipv6(lab):
    for host in lab.hosts:
        host.set_mtu("eth0", 9000)
        assert re.search(r"active_mtu:\s+4096", host.run(["ibv_devinfo", "-d", "rxe0"]).out)
    start_rping(lab, lab.b.ip6, size=10000).expect(LAST_REPLY)


def test_drop_rdma_holds_rping_until_it_ends(lab):
    fault = lab.b.drop_rdma()
    client = start_rping(lab, lab.b.ip)
    harness.wait_until(lambda: fault.packets() >= 2, 20, "the request and its repeat to be dropped")
    assert client.running and client.lines == []
    client.expect(LAST_REPLY, timeout=20, since=fault.end())


def test_reset_undoes_a_flap_and_a_drop(lab):
    sleeper = lab.a.spawn(["sleep", "infinity"])
    lab.a.write("/run/rdmad/leftover", "")
    lab.a.set_link("eth0", False)
    lab.a.set_link("eth0", True)
    lab.b.drop_all()
    lab.reset()
    assert not sleeper.running
    assert lab.a.listdir("/run/rdmad") == []
    start_rping(lab, lab.b.ip).expect(LAST_REPLY)
