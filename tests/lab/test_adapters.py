"""The library on Soft-RoCE that imitates an adapter, and on devices that it should leave alone."""

from harness import wait_until
from support import PORT, Records
from support.adapters import imitating
from support.usage import resources_outside_daemon

NOT_RUN, UNKNOWN, LOC_PROT, REM_ACCESS = 5, 31, 4, 10


def start_pair(lab, wrapper=(), port=PORT):
    server = Records(lab.b.spawn([*wrapper, "lab-requests", "--listen", port], "app"))
    server.expect("listening", 20)
    client = Records(lab.a.spawn([*wrapper, "lab-requests", lab.b.ip, port], "app"))
    for end in client, server:
        end.expect("up", 20)
    return client, server


def outcome(end):
    reason = end.expect("closed")["reason"]
    return [record["status"] for record in end.all("completion")], reason


def test_bad_requests_have_true_outcomes(lab, daemons):
    for port, (adapter, statuses) in enumerate(
            [("mlx5", [REM_ACCESS, NOT_RUN]), ("irdma", [UNKNOWN] * 3 + [NOT_RUN])], PORT):
        client, _ = start_pair(lab, imitating(adapter), port)
        client.process.send("refused-chain")
        assert outcome(client) == (statuses, "bad_request"), adapter

    client, server = start_pair(lab, port=PORT + 2)
    server.expect("posted", since=server.process.send("bad-receive"))
    client.process.send("send")
    assert outcome(server)[0] == [LOC_PROT]


def test_device_pins_no_memory_until_its_port_is_up(lab, daemons):
    def regions_on_rxe1():
        return resources_outside_daemon(lab.a, "mr dev rxe1")

    lab.a.set_link("eth1", False)
    daemons.a.events.expect("rail.down")
    start_pair(lab)
    assert regions_on_rxe1() == 0
    lab.a.set_link("eth1", True)
    wait_until(lambda: regions_on_rxe1() == 3, 10, "scratch, key table and memory on rxe1")
