"""Managed memory with an iova, dma-bufs, and many keys."""

import errno

from harness import wait_until
from support import PORT
from support.adapters import imitating
from support.keys import start_keys


def test_iova_and_dmabuf_fail_over_to_a_device_that_appeared_later(lab, daemons):
    """Soft-RoCE has no dma-buf, so adapter.so stands in for one."""
    for host in lab.hosts:
        host.remove_device("rxe1")
    pairs = []
    for port, (kind, wrapper) in enumerate([("iova", ()), ("dmabuf", imitating("mlx5"))], PORT):
        dialler, acceptor = start_keys(lab, (wrapper, wrapper), port)
        own, remote = (end.ask(kind, "buffer") for end in (dialler, acceptor))
        assert own["error"] == remote["error"] == ""
        pairs.append((dialler, remote["key"]))

    def pass_round(value):
        for dialler, key in pairs:
            done = dialler.ask(f"round {key} {value}", "round")
            assert (done["status"], done["fetched"], done["read"]) == (0, value, value + 1)

    pass_round(11)
    refused = pairs[0][0].ask("dmabuf", "buffer")
    assert refused["result"] == -errno.EOPNOTSUPP and "support dma-bufs" in refused["error"]

    added = min(host.add_device("rxe1", "eth1") for host in lab.hosts)
    daemons.a.events.expect("path.up", 20, since=added, device="rxe1")
    cut = lab.b.drop_all("eth0")
    wait_until(lambda: len(daemons.a.events.all("connection.up", cut.started, device="rxe1")) == 2,
               20, "both connections to fail over")
    pass_round(22)
    assert cut.packets() > 0


def test_keys_beyond_16384_work_and_fail_over(lab, daemons):
    dialler, acceptor = start_keys(lab)
    keys = acceptor.register(120 * 280, 280)
    dialler.write(acceptor, keys)
    daemons.a.events.expect("path.up", device="rxe1")
    cut = lab.b.drop_all("eth0")
    dialler.write(acceptor, keys)
    daemons.a.events.expect("connection.up", 20, since=cut.started, device="rxe1")
