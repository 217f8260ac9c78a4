"""Soft-RoCE repeats packets after a late ACK. docs/managed.md describes the fault.

The sender's device has to get the ACK of a request's last packet while it is part-way through
sending that request again, and then time out. A token bucket stops it part-way, and the ACKs are
dropped by their number, so the only deadline is that one ACK returns within the ACK timeout.
"""

import pytest

from harness import wait_until
from support.pairing import start_pair

PACKETS = 100  # More than the 65 that the device queues, and fewer than its window of 128.
FRAME = 1082  # With 1,024 bytes of payload.
FIRST_ACKS = 2  # The device asks for one at the 66th packet, and one at the last.


def traffic_control(host, *commands):
    host.run("tc -batch -", input="\n".join(commands) + "\n")


def connect(lab, daemons):
    traffic_control(lab.a, "qdisc add dev eth0 root handle 1: prio")
    client, server = start_pair(lab, "lab-requests")
    server.process.send(f"receive {PACKETS * 1024} " * 4)
    wait_until(lambda: len(server.all("posted")) == 4, 5, "the receives")
    return client, server, daemons.a.connection()["qpn"]


@pytest.mark.parametrize("packets", [1, 2], ids=["delivered_twice", "status_9"])
def test_repeated_packets_end_it_as_data_lost(lab, daemons, packets):
    client, server, qpn = connect(lab, daemons)
    traffic_control(
        lab.a,
        f"qdisc add dev eth0 parent 1:3 tbf rate 800bit burst {(PACKETS + 10) * FRAME} limit 1m",
        "filter add dev eth0 parent 1: protocol ip u32 match ip dport 4791 0xffff "
        "match u16 0x0400 0xfc00 at 2 flowid 1:3")
    # Each repeated packet is acknowledged. One of those ACKs passes, and no other until the
    # second SEND has been acknowledged once.
    passes = FIRST_ACKS + 2
    drop = lab.a._fault(f"udp dport 4791 @th,104,24 {qpn} numgen inc mod 65536 "
                        f"{{ 0-{passes - 1}, {passes + 1}-{FIRST_ACKS + PACKETS} }}", "eth0")
    client.process.send(f"length {PACKETS * 1024} send")
    wait_until(lambda: drop.packets() > passes, 5, "the late ACK")
    client.process.send(f"length {packets * 1024} send close")
    wait_until(lambda: len(client.all("posted")) == 2, 5, "the second SEND")
    traffic_control(lab.a, "qdisc change dev eth0 parent 1:3 tbf rate 1gbit burst 1m limit 1m")

    reasons = [end.expect("closed")["reason"] for end in (client, server)]
    sent = [record["status"] for record in client.all("completion")]
    received = len(server.all("completion", status=0))
    assert drop.packets() == FIRST_ACKS + PACKETS or any(sent)
    # The first is what a kernel without the fault does.
    assert (sent, received, reasons) in [
        ([0, 0], 2, ["closed"] * 2),
        ([0, 0], 3, ["data_lost"] * 2) if packets == 1 else ([0, 9], 2, ["data_lost"] * 2)]
