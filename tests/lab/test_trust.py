"""Which hosts become peers, and how many peer sockets one user can leave open."""

import pytest

from harness import wait_until
from support import rdmactl, start_traffic
from support.doctor import doctor
from support.sockets import peer_sockets, ping_each

FILE = "/etc/rdmad/rdmad.conf"


def allow(host, subnets):
    host.write(FILE, f"[access]\nallow = {subnets}\n")
    rdmactl(host, "reload", user="root")


@pytest.mark.long
def test_allow_closes_open_sockets_and_stops_pings_and_doctor_from_dialling(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    allow(lab.a, "192.0.2.128/25")
    assert not peer_sockets(lab.a)
    assert daemons.b.events.expect("path.down")["error"]["reason"] == "not_allowed"

    privileged = lab.b.count("tcp sport < 1024 tcp dport 918 tcp flags == syn")
    assert "this host's rdmad does not allow" in rdmactl(lab.a, "ping", "host-b", status=1).err
    report = doctor(lab.a, lab.b.ip)
    assert "this host's rdmad does not allow" in report.faults[0]["evidence"]
    assert report["contact"] == "refused"
    assert privileged.packets() == 0
    client.assert_undisturbed()

    allow(lab.a, "")
    wait_until(lambda: privileged.packets(), 10, "the peer to be dialled again")
    rdmactl(lab.a, "ping", "host-b")
    client.assert_undisturbed()


def test_pings_to_many_addresses_of_one_host_leave_few_sockets(lab, daemons):
    lab.b.run("ip route add local 10.9.0.0/24 dev eth2")
    lab.a.run(["ip", "route", "add", "10.9.0.0/24", "via", lab.b.mgmt])
    allow(lab.b, "0.0.0.0/0, ::/0")
    addresses = [f"{net}.{n}" for net in ("127.0.1", "10.9.0") for n in range(1, 21)]
    replies = ping_each(lab.a, addresses)
    assert [reply["failure"] for reply in replies] == [None] * 40
    dialled = [each.remote for each in peer_sockets(lab.a) if each.remote_port == 918]
    assert sum(remote.startswith("127.") for remote in dialled) == 1
    assert sum(remote.startswith("10.9.") for remote in dialled) == 8
