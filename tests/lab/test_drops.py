"""Connections report dropped RDMA packets, and recover when the drop ends."""

import pytest

from support import RETRY_EXC, Outage, connect_shells, start_both_ways, start_traffic

pytestmark = pytest.mark.usefixtures("shared_daemons")


def test_drop_in_one_direction_is_named_and_heals(lab, daemons, figure):
    figure(Outage(daemons, start_both_ways(lab), [lab.b]).end())


@pytest.mark.parametrize("drop", ["drop_rdma", "drop_all"])
def test_idle_connection_shows_its_dead_path_and_then_works(lab, daemons, drop, figure):
    client, server = connect_shells(lab.a, lab.b)
    fault = getattr(lab.b, drop)()
    seen = [daemon.events.expect("connection.stalled", 1, fault.started) for daemon in daemons]
    assert [daemon.connection()["state"] for daemon in daemons] == ["stalled", "stalled"]
    client.event("stalled")
    assert fault.packets() > 0

    ended = fault.end()
    client.pass_message(server)
    resumed = [daemon.events.expect("connection.resumed", 5, ended) for daemon in daemons]
    client.event("resumed")
    assert (daemons.a.connection()["state"], client.acquire()["generation"]) == ("ready", 1)
    figure(f"stalled in {max(e.at for e in seen) - fault.started:.2f} s, "
           f"resumed in {max(e.at for e in resumed) - ended:.2f} s")


def test_server_that_never_calls_the_library_heals(lab, daemons, figure):
    client, server = start_traffic(lab.a, lab.b, "--passive")
    fault = lab.b.drop_rdma()
    down = client.expect("down")
    assert down["status"] == RETRY_EXC and fault.packets() > 0
    ended = fault.end()
    healed = client.heals(ended)
    assert server.expect("memory", since=server.process.send(""))["round"] >= healed["round"]
    figure(f"healed in {healed.at - ended:.2f} s")
