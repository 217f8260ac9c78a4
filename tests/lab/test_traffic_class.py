"""Every RoCE packet of ours takes the class that the CM would give, unless one is set."""

import pytest

from harness import wait_until
from support import PORT, Shell, start_daemons
from support.checker import Checkers

LOSSLESS = 106
NOT_CM, CM_BUT_DREP = "@th,64,8 != 0x64", "@th,64,8 0x64 @th,352,16 != 0x16"
CONFIGFS = "/sys/kernel/config/rdma_cm"


def set_default_class(host, value):
    host.run(f"""mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
        for device in rxe0 rxe1; do
            mkdir {CONFIGFS}/$device && echo {value} > {CONFIGFS}/$device/ports/1/default_roce_tos
            rmdir {CONFIGFS}/$device || exit
        done""")


@pytest.fixture
def lossless(lab):
    """Only the dialler has the default, which the CM applies both ways."""
    set_default_class(lab.a, LOSSLESS)
    yield
    set_default_class(lab.a, 0)


def count(lab, comparison, dscp=LOSSLESS >> 2, match=""):
    return [host.count(f"udp dport 4791 {match} {family} dscp {comparison} {dscp}")
            for host in lab.hosts for family in ("ip", "ip6")]


def total(counters):
    return sum(counter.packets() for counter in counters)


@pytest.mark.parametrize("handshake", [
    "auto", "cm", pytest.param("direct", marks=pytest.mark.long)])
def test_every_packet_has_the_default_class_through_a_failover(lab, lossless, handshake):
    # If two CM disconnects cross, the kernel answers them itself, in class 0 on IPv4.
    others = count(lab, "!=", match=NOT_CM) + count(lab, "!=", match=CM_BUT_DREP)
    wanted = count(lab, "==")
    daemons = start_daemons(lab, "--handshake", handshake)
    checkers = Checkers(lab, 2)
    lab.a.run(["rdmactl", "ping", lab.b.ip])
    lab.a.run(["rdmactl", "drain", "rxe0"])
    checkers.flow()
    assert {shown["device"] for shown in daemons.a.connections()} == {"rxe1"}
    checkers.finish()
    assert total(others) == 0 and total(wanted) > 100


def connect(lab, server, **options):
    client = Shell(lab.a)
    client.set(**options)
    client.connect(server)
    return client


@pytest.mark.long
@pytest.mark.parametrize("handshake", ["auto", "cm"])
def test_zero_can_be_set_and_a_new_default_is_followed(lab, lossless, handshake):
    start_daemons(lab, "--handshake", handshake)
    server = Shell(lab.b)
    server.do("listen", PORT)
    client = connect(lab, server, traffic_class=0)
    zero = count(lab, "==", 0)
    client.pass_message(server)
    assert total(zero) > 0

    set_default_class(lab.a, 32)
    new = count(lab, "==", 32 >> 2)

    def takes_the_new_class():
        with lab.a.scope(), lab.b.scope():
            listener = Shell(lab.b)
            listener.do("listen", PORT + 1)
            Shell(lab.a).do("connect_start", lab.b.ip, PORT + 1)
            listener.accept()
            return total(new)

    wait_until(takes_the_new_class, 20, "a connection in the new class")
    heartbeats = total(new)
    wait_until(lambda: total(new) > heartbeats + 20, 10, "heartbeats in the new class")


def test_fabric_that_drops_empty_writes_keeps_its_paths(lab, daemons):
    empty = [host._fault("udp dport 4791 udp length 40 @th,64,8 0x0a", None) for host in lab.hosts]
    heartbeats = lab.b.count("udp dport 4791 @th,64,8 0x0a")
    server = Shell(lab.b)
    server.do("listen", PORT)
    connect(lab, server)
    wait_until(lambda: heartbeats.packets() > 10, 10, "heartbeats")
    assert total(empty) == 0 and not daemons.a.events.all("path.down")
