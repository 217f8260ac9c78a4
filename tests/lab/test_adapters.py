"""The library on Soft-RoCE that imitates an adapter, and on devices that it should leave alone."""

from harness import wait_until
from support import PORT
from support.adapters import imitating
from support.pairing import start_pair
from support.usage import resources_outside_daemon

NOT_RUN, UNKNOWN, LOC_PROT, REM_ACCESS = 5, 31, 4, 10


def outcome(end):
    reason = end.expect("closed")["reason"]
    return [record["status"] for record in end.all("completion")], reason


def test_bad_requests_have_true_outcomes(lab, daemons):
    for port, (adapter, statuses) in enumerate(
            [("mlx5", [REM_ACCESS, NOT_RUN]), ("irdma", [UNKNOWN] * 3 + [NOT_RUN])], PORT):
        client, _ = start_pair(lab, "lab-requests", port, imitating(adapter))
        client.process.send("refused-chain")
        assert outcome(client) == (statuses, "bad_request"), adapter

    client, server = start_pair(lab, "lab-requests", PORT + 2)
    server.expect("posted", since=server.process.send("bad-receive"))
    client.process.send("send")
    assert outcome(server)[0] == [LOC_PROT]


def test_device_pins_no_memory_until_its_port_is_up(lab, daemons):
    def regions_on_rxe1():
        return resources_outside_daemon(lab.a, "mr dev rxe1")

    lab.a.set_link("eth1", False)
    daemons.a.events.expect("rail.down")
    start_pair(lab, "lab-requests")
    assert regions_on_rxe1() == 0
    lab.a.set_link("eth1", True)
    wait_until(lambda: regions_on_rxe1() == 3, 10, "scratch, key table and memory on rxe1")
