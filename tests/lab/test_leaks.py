"""Hundreds of reconnects leak no memory, file descriptor or RDMA resource."""

from harness import now, wait_until
from support import METERED, start_many, start_daemons, usage

# The least that malloc can leak in 500 reconnects is 16,000 bytes. Alignment moves a few hundred.
SLACK = {"heap_bytes": 1024, "resident_kib": 128}


def test_five_hundred_reconnects_leak_nothing(lab, figure):
    count = 25
    daemons = start_daemons(lab, wrapper=METERED)
    client, server = start_many(lab, count, METERED)
    for daemon in daemons:
        daemon.events.expect("path.up", device="rxe1")  # The standby has a QP and a socket.
        daemon.events.process.kill_group()
    generation = client.expect("answered")["generation"]
    processes = {"rdmad a": (lab.a, daemons.a.process), "rdmad b": (lab.b, daemons.b.process),
                 "client": (lab.a, client.process), "server": (lab.b, server.process)}

    def reconnect(total):
        nonlocal generation
        for turn in range(total // count):
            assert len(daemons[turn % 2].ask("reconnect", "--all")["reconnecting"]) == count
            generation += 1
            client.expect("answered", generation=generation)

    def holdings():
        held = {name: usage(*where) for name, where in processes.items()}
        held.update({host.name: host.resources() for host in lab.hosts})
        return {(name, kind): n for name, kinds in held.items() for kind, n in kinds.items()}

    def back_where_they_were():
        growth.update({key: n - before[key] for key, n in holdings().items()})
        return all(abs(n) <= SLACK.get(kind, 0) for (_, kind), n in growth.items())

    reconnect(2 * count)  # Whatever is allocated on first use, by a request from either end.
    wait_until(lambda: all(host.run(["rdma", "resource", "show", "qp"]).out.count("comm rdmaclient")
                           == count for host in lab.hosts), 5, "the old QPs to be destroyed")
    before, growth, began = holdings(), {}, now()
    reconnect(500)
    seconds = now() - began
    try:
        wait_until(back_where_they_were, 5, "everything to be given back")
    finally:
        figure(f"took {seconds:.1f} s; changed: " + ", ".join(
            f"{name} {kind} {before[name, kind]}{n:+}" for (name, kind), n in growth.items() if n))
