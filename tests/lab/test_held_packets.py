"""A NIC that keeps its packets, as a paused one does, keeps rxe from destroying their QPs."""

from harness import wait_until
from support.checker import Checkers

THREADS_IN_DESTROY = "grep -l __rxe_cleanup /proc/[0-9]*/task/*/stack | cut -d/ -f3"


def test_failover_does_not_wait_for_the_old_qps(lab, daemons):
    # Replacing a qdisc under traffic drops packets in the sender, which can cut rxe's READs short.
    lab.a.run("tc qdisc replace dev eth0 root tbf rate 10gbit burst 1mb limit 10000000".split())
    checkers = Checkers(lab, 2, "no-atomics")
    daemons.a.events.expect("path.up", device="rxe1")
    # It sends next to nothing, and drops nothing.
    lab.a.run("tc qdisc change dev eth0 root tbf rate 8bit burst 1600 limit 10000000".split())
    lab.a.run(["rdmactl", "drain", "rxe0"], timeout=10)
    checkers.flow()
    assert {shown["device"] for shown in daemons.a.connections()} == {"rxe1"}
    held = {str(daemons.a.process.pid), str(checkers.client.process.pid)}
    wait_until(lambda: held <= set(lab.a.run(THREADS_IN_DESTROY).out.split()), 10,
               "both the daemon and the library to be destroying a QP")
    assert daemons.a.ask("status")["connections"]
    lab.a.run("tc qdisc delete dev eth0 root".split())
    checkers.finish()
