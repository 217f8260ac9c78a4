"""Options, domains and groups, on real verbs."""

import errno

import pytest

from support import PORT, REMOTE_ACCESS, RETRY_EXC, Shell, connect_shells

pytestmark = pytest.mark.usefixtures("shared_daemons")


def listening(lab):
    server = Shell(lab.b)
    server.do("listen", PORT)
    return Shell(lab.a), server


def test_source_and_device_each_choose_the_rail(lab, daemons):
    _, server = listening(lab)
    for slot, option in enumerate([("source", lab.a.ip2), ("device", "rxe1")]):
        client = Shell(lab.a)
        client.do(*option)
        server.do("use", slot)
        assert [lease["device"] for lease in client.connect(server, "host-b")] == ["rxe1", "rxe1"]
        client.pass_message(server)
    assert lab.a.ip2 in [connection["local_address"] for connection in daemons.a.connections()]
    client.do("device", "absent0")
    client.set(timeout_ms=500)
    assert "device" in client.attempt("connect", lab.b.ip, PORT)["message"]


def test_timers_and_reads_reach_the_qp(lab, daemons):
    client, server = listening(lab)
    client.set(ack_timeout=17, retry_count=3, reads=4)
    client.connect(server)
    ours = client.do("query")
    assert (ours["ack_timeout"], ours["retry_count"], ours["reads"]) == (17, 3, 4)
    assert server.do("query")["reads"] == 4


def test_size_beyond_the_device_is_out_of_range(lab, daemons):
    """A lone connect makes its QP before the accept, so it fails with no accept."""
    client, _ = listening(lab)
    for option, too_large in ("send_sge", 256), ("recv_depth", 1 << 20), ("inline_size", 4096):
        client.set(**{option: too_large})
        failed = client.attempt("connect", lab.b.ip, PORT)
        assert failed["result"] == -errno.ERANGE
        assert f"lower RDMAC_OPT_{option.upper()}" in failed["message"]
        client.do("connect_start", lab.b.ip, PORT)
        assert f"lower RDMAC_OPT_{option.upper()}" in client.event("closed")["text"]
        client.set(**{option: 1})


def test_single_cq_takes_sends_and_receives(lab, daemons):
    client, server = listening(lab)
    client.set(single_cq=1)
    assert [lease["single_cq"] for lease in client.connect(server)] == [1, 0]
    client.pass_message(server)
    server.pass_message(client)


def test_inline_send_needs_no_key(lab, daemons):
    client, server = connect_shells(lab.a, lab.b, inline_size=128)
    server.do("receive", 1)
    client.do("memory", 77)
    client.do("send_inline", 128)
    assert client.complete() + server.complete() == [0, 0]
    assert server.do("memory")["value"] == 77


def test_atomics_work(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    target = server.acquire()
    server.do("memory", 40)
    for request, old, new in (["add", 2], 40, 42), (["swap", 42, 7], 42, 7):
        client.do(request[0], target["address"], target["rkey"], *request[1:])
        assert client.complete() == [0]
        assert [shell.do("memory")["value"] for shell in (client, server)] == [old, new]


def test_key_of_one_domain_is_useless_in_another(lab, daemons):
    insider, server = listening(lab)
    _, target = insider.connect(server)
    server.do("use", 1)
    server.do("domain")
    outsider = Shell(lab.a)
    outsider.connect(server)
    for shell, value, status in (insider, 1, 0), (outsider, 2, REMOTE_ACCESS):
        shell.do("memory", value)
        shell.do("write", target["address"], target["rkey"])
        assert shell.complete() == [status]
    assert server.do("memory")["value"] == 1
    assert server.attempt("domain_free")["result"] == -errno.EBUSY


def test_srq_keeps_its_receives_across_a_recovery(lab, daemons):
    client, server = listening(lab)
    server.set(srq_depth=8)
    server.do("group")
    client.connect(server)
    server.do("receive", 4)
    client.do("send", 8, 1)
    assert client.complete() + server.complete() == [0, 0]
    fault = lab.b.drop_rdma()
    client.do("send", 8, 1)
    assert client.complete() == [RETRY_EXC]
    fault.end()
    assert client.acquire()["generation"] == 2
    client.do("send", 8, 3)
    assert client.complete(3) + server.complete(3) == [0] * 6
