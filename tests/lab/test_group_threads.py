"""The calls of a group with shared receives, from many threads under ThreadSanitizer."""

from harness import now, wait_until
from support import PORT, Records

CONNECTIONS = 3
# The listener's limit is reached at the end. The dialler's must outlast the listener's restart.
LISTENER_STALL_MS, DIALLER_STALL_MS = 4000, 30000


def listen(lab):
    server = Records(lab.b.spawn(["lab-group-threads", "--listen", PORT, LISTENER_STALL_MS], "app"))
    server.expect("listening", 20)
    return server


def await_new_keys(client, **members):
    """Waits for that state on every connection, and then for each to use five more keys."""
    seen = client.expect("progress", 20, now(), **members)
    return client.expect("progress", 20, seen.at, keys=lambda keys: keys >= seen["keys"] + 5)


def test_group_is_clean_through_recoveries_a_redial_and_a_stall(lab, daemons):
    first = listen(lab)
    client = Records(lab.a.spawn(["lab-group-threads", lab.b.ip, PORT, DIALLER_STALL_MS], "app"))
    progress = await_new_keys(client)
    for daemon in daemons:
        before = progress["recoveries"]
        daemon.ask("reconnect", "--all")
        progress = await_new_keys(client, recoveries=lambda count: count > before)
    daemons.b.ask("drain", "rxe0")
    await_new_keys(client, on_rxe1=1)
    daemons.b.ask("drain", "--undo", "rxe0")

    assert not first.all("closed")
    first.process.signal(9)
    first.process.wait()
    second = listen(lab)
    await_new_keys(client, redials=1)

    drop = lab.b.drop_rdma()
    wait_until(lambda: len(second.all("closed", drop.started, reason="no_progress")) == CONNECTIONS,
               20, "the stall limit to close every connection")
    for end in client, second:
        end.process.send("stop")
    for end in client, second:
        assert end.process.wait(20) == 0, "every send has an outcome, and every poller wakes"
    for end in client, first, second:
        assert not end.process.errors
