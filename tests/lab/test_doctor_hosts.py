"""rdmactl doctor --hosts on two guests: who may start it, and daemons that take no part.

test_cluster.py has the verdicts, which need four.
"""

import signal

import pytest

from harness import wait_until
from support import Daemon, rdmactl, start_daemons
from support.doctor import doctor_hosts, order

BOTH = "host-a,host-b"


def assert_unchecked(host, other: str, words: str) -> None:
    output = doctor_hosts(host, f"{host.name},{other}")
    assert output["unchecked"] == [other] and not output["faulty"], output
    assert output.named == [(other, None, "unknown")] and words in output.faults[0]["evidence"]


def test_only_an_administrator_starts_it_and_only_allowed_hosts_take_part(lab, daemons):
    calls = lab.b.count("tcp dport 918")
    assert "only root and the admin group" in rdmactl(lab.a, "doctor", "-H", BOTH, status=1).err

    lab.a.write("/etc/rdmad/rdmad.conf", "[access]\nallow = 192.0.2.0/24\n")
    rdmactl(lab.a, "reload", user="root")
    assert_unchecked(lab.a, "host-b", "this host's rdmad does not allow that address")
    assert order(lab.a, "127.0.0.1", lab.b.mgmt)["contact"] == "refused"
    assert calls.packets() == 0
    assert_unchecked(lab.b, "host-a", "its rdmad does not allow the caller's address")


@pytest.mark.long
def test_a_host_that_cannot_take_part_is_named_with_the_reason(lab):
    rdmactl(lab.a, "doctor", "--hosts", BOTH, status=3, user="root")
    Daemon(lab.a)
    assert_unchecked(lab.a, "nowhere", "its name gives no address")
    assert_unchecked(lab.a, "host-b", "rdmad is not running there")
    stopped = Daemon(lab.b).process
    stopped.signal(signal.SIGSTOP)
    assert_unchecked(lab.a, "host-b", "accepted TCP but did not answer in time")
    fault = lab.b.drop_all("eth2")
    assert_unchecked(lab.a, "host-b", "nothing answers on its TCP port 918")
    assert fault.packets()


@pytest.mark.long
def test_with_a_shared_key_a_file_of_hosts_is_examined_by_the_admin_group(lab):
    for host in lab.hosts:
        host.write("/etc/rdmad/rdmad.conf",
                   "[access]\nadmin_group = app\nkey_file = /etc/rdmad/key\n")
        host.write("/etc/rdmad/key", "0123456789abcdef" * 4)
        host.run("chmod 600 /etc/rdmad/key")
    start_daemons(lab)
    lab.a.write("/tmp/my hosts", f"\ufefflocalhost slots=8\r\nhost-b\r\n{lab.b.ip}  # again\r\n")
    output = doctor_hosts(lab.a, "@/tmp/my hosts", user="app")
    assert output["fine"] and list(output.results.values()) == ["ok"] * 4
    assert "is the same host as" in output["findings"][0]["evidence"]

    lab.b.write("/etc/rdmad/key", "fedcba9876543210" * 4)
    rdmactl(lab.b, "reload")
    assert_unchecked(lab.a, "host-b", "no shared key in common")


@pytest.mark.long
def test_an_interrupt_stops_the_examination_on_the_other_host(lab, daemons):
    def helpers() -> str:
        return lab.b.run("pgrep -af '^rdmad-doctor order .* 203.0.113.1 203'", check=False).out

    lab.a.drop_rdma()
    doctor = lab.a.spawn(["rdmactl", "doctor", "--hosts", "host-b,host-a"])
    daemons.b.process.expect(f"examining {lab.a.mgmt} for rdmactl doctor --hosts", errors=True,
                             timeout=30)
    # Stopped, it could never end by itself.
    lab.b.run(["kill", "-STOP", helpers().split()[0]])
    doctor.signal(signal.SIGINT)
    wait_until(lambda: not helpers(), 10, "the helper to be killed")


@pytest.mark.long
def test_more_silent_hosts_than_orders_fit_at_once_are_all_named(lab, daemons):
    """Each address is on this guest's own loopback interface."""
    fault = lab.a.drop_all("lo")
    output = doctor_hosts(lab.a, "127.0.[1-6].[1-200]")
    assert fault.packets() >= 1200
    assert [host["contact"] for host in output["hosts"]] == ["unanswered"] * 1200
    assert len(output["unchecked"]) == 1200 and len(output["findings"]) == 11
