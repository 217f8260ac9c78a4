"""rdmac_options_set_preferred_device() and rdmac_conn_info(), on Soft-RoCE."""

import pytest

from support import PORT, rdmactl
from support.managed_shell import connect_managed


def test_either_ends_device_is_the_home_through_a_failover(lab, daemons, figure):
    """The first rail is dialled. The last pair's wishes conflict."""
    wishes = [("rxe1", ""), ("", "rxe1"), ("rxe1", "rxe0")]
    pairs = [connect_managed(lab.a, lab.b, prefers, PORT + i) for i, prefers in enumerate(wishes)]
    for client, _ in pairs:
        info = client.info()
        assert (info["device"], info["peer_device"], info["generation"]) == ("rxe1", "rxe1", 1)
        assert (info["local_address"], info["port_num"]) == (lab.a.ip2, 1)
    conflict = pairs[2][0].do("info")["id"]
    assert daemons.a.connection(conflict)["qpn"] == pairs[2][0].info()["qp_num"]
    shown = " ".join(rdmactl(lab.b, "show", conflict).out.split())
    assert "Prefers rxe0, not in use Peer prefers rxe1 Guarantee" in shown

    daemons.a.events.expect("path.up", device="rxe0")
    cut = lab.b.drop_all("eth1")
    for client, server in pairs:
        client.write_arrives(server)
        assert client.info()["device"] == "rxe0"
    moved = daemons.a.events.all("connection.up", cut.started, device="rxe0")
    figure(f"all failed over {moved[-1].at - cut.started:.2f} s after a silent cut")
    assert cut.packets() > 0
    cut.end()
    for client, server in pairs:
        client.comes_to("rxe1")
        client.write_arrives(server)
        info = client.info()
        assert (info["recoveries"], info["sent_bytes"], info["outstanding_sends"]) == (2, 16, 0)


@pytest.mark.long
def test_acceptors_device_stays_the_home_through_a_rename_and_restarts(lab, daemons):
    client, server = connect_managed(lab.a, lab.b, ("", "rxe1"))
    for daemon in daemons:
        daemon.kill()
    lab.b.run(["rdma", "dev", "set", "rxe1", "name", "near_gpu"])
    try:
        for daemon in daemons:
            daemon.start()
        daemons.a.events.expect("path.up", device="rxe0")
        cut = lab.b.drop_all("eth1")
        client.comes_to("rxe0")
        cut.end()
        client.comes_to("rxe1")
        client.write_arrives(server)
        assert daemons.a.connection()["peer_preferred_device"] == "near_gpu"
        assert client.info()["recoveries"] == 2
    finally:
        lab.b.run(["rdma", "dev", "set", "near_gpu", "name", "rxe1"])
