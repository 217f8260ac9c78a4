"""ibv_wr_*() on raw QPs, completion vectors, and waking a group, on real verbs."""

import errno

import pytest

from support import PORT, Shell, connect_shells
from support.rping import wait_for_cm_listener

pytestmark = pytest.mark.usefixtures("shared_daemons")

WITH_SEND, WITH_TSO = 1 << 2, 1 << 10


def pass_extended_message(sender, receiver, value):
    receiver.do("receive", 1)
    sender.do("memory", value)
    assert sender.do("send_extended", 8)["result"] == 1
    assert sender.complete() + receiver.complete() == [0, 0]
    assert receiver.do("memory", 0)["value"] == value


def test_every_generation_offers_the_send_operations(lab, daemons):
    client, server = connect_shells(lab.a, lab.b, send_ops=WITH_SEND)
    pass_extended_message(client, server, 1)
    daemons.a.ask("reconnect", client.do("info")["id"])
    for shell in client, server:
        shell.event("down")
        assert shell.acquire()["generation"] == 2
    pass_extended_message(server, client, 2)
    client.pass_message(server)
    client.do("release")
    client.do("disconnect", 5000)  # the library posts its marker behind those requests
    assert server.event("closed")["reason"] == "closed"


def test_plain_connection_offers_the_send_operations(lab, daemons):
    server = lab.b.spawn(["rdma_server", "-p", PORT], user="app")
    wait_for_cm_listener(lab.b, PORT)
    shell = Shell(lab.a)
    shell.set(plain=1, send_ops=WITH_SEND)
    shell.do("connect", lab.b.ip, PORT)
    shell.acquire()
    shell.do("receive", 1)
    assert shell.do("send_extended", 16)["result"] == 1
    assert shell.complete(2) == [0, 0] and server.wait() == 0


def test_operation_and_vector_that_the_device_lacks_give_a_working_qp(lab, daemons):
    client, server = connect_shells(lab.a, lab.b, send_ops=WITH_SEND | WITH_TSO, comp_vector=1001)
    assert client.do("send_extended", 8)["result"] == 0
    client.pass_message(server)


def test_no_wake_from_another_thread_is_lost_or_repeated(lab, daemons):
    shell = Shell(lab.a)
    shell.do("group")
    shell.do("wait_for_wakes", 5000, 500)
    assert shell.attempt("wait", 0)["result"] == -errno.EAGAIN
