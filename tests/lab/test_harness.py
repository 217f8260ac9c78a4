"""The lab itself works, shown with rdma-core's rping and nothing of ours."""

import re

import harness

PORT = 7174
LAST_REPLY = "rdma-ping-2:"


def start_rping(lab, address, size=64):
    """Start a short rping from a to b, as an ordinary user, and return the client."""
    options = ["-a", address, "-p", PORT, "-S", size, "-C", 3, "-V"]
    lab.b.spawn(["rping", "-s", *options], user="app")
    harness.wait_until(lambda: "LISTEN" in lab.b.run(["rdma", "resource", "show", "cm_id"]).out,
                       10, "rping to listen")
    return lab.a.spawn(["stdbuf", "-oL", "rping", "-c", "-v", *options], user="app")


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
