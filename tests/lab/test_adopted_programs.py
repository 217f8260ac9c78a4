"""Unmodified programs finish under rdmactl run although their first rail fails for good.

Each program is held in the middle of its work until the rail has failed, so no test depends on the
machine's speed.
"""

import pytest

from harness import wait_until
from support.adopted import (RUN, Hold, Pair, Program, await_match, drop_cm_rejects,
                             packets_received, same_options)
from support.mpi import SMALL_RXM, mpirun
from support.qemu import Qemu
from support.ucx import Ucx

FAULTS = "black_hole", "link_down"
PERFTEST = "-d rxe0 -x 1 -F -s 4096"
PINGPONG = "ibv_rc_pingpong -d rxe0 -g 1 -c -e -n 400"
RPING = "-a {rail} -V -C 300 -S 4096"
FI_PINGPONG = "fi_pingpong -d rxe0 -c -S 4096 -I 400"
NETPIPE = "NPopenmpi -i -l 4096 -u 4096 -p 0 -n 400 -o /tmp/np.out"
UCX_SETTINGS = "UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=rxe0:1"

PROGRAMS = {
    "rping": Program(f"rping -s {RPING}", f"rping -c {RPING}", 7174, uses_cm=True),
    "pingpong": same_options(PINGPONG, 18515),
    "pingpong_wr": same_options(f"{PINGPONG} -N", 18515),
    "srq_pingpong": same_options("ibv_srq_pingpong -d rxe0 -g 1 -c -e -q 4 -n 1600", 18515, qps=4),
    "write_bw": same_options(f"ib_write_bw {PERFTEST} -n 2000", 18515),
    "read_bw": same_options(f"ib_read_bw {PERFTEST} -n 2000", 18515),
    "send_bw": same_options(f"ib_send_bw {PERFTEST} -e -q 4 -n 1000", 18515, qps=4),
    "write_bw_cm": Program(f"ib_write_bw {PERFTEST} -R -n 2000",
                           f"ib_write_bw {PERFTEST} -R -n 2000 {{rail}}", 18515, True, qps=2),
    "fi_msg": same_options(f"{FI_PINGPONG} -p verbs -e msg", 47592),
    # rxm locks more memory than app may.
    "fi_rxm": same_options(f"env {SMALL_RXM} {FI_PINGPONG} -p verbs;ofi_rxm -e rdm", 47592,
                           user="root"),
}
SHORT = {("rping", "black_hole"), ("write_bw", "link_down"), ("pingpong_wr", "black_hole"),
         ("srq_pingpong", "link_down")}


def cases():
    for name in PROGRAMS:
        for fault in FAULTS:
            marks = () if (name, fault) in SHORT else pytest.mark.long
            yield pytest.param(name, fault, marks=marks)


class Failure:
    """The first rail fails, and stays so."""

    def __init__(self, lab, daemons, fault):
        self._lab, self._daemons = lab, daemons
        self._packets = packets_received(lab.b, "rxe1")
        for daemon in daemons:
            assert not daemon.events.all("connection.down"), "a QP failed before the rail did"
        if fault == "black_hole":
            self._at = lab.b.drop_all("eth0").started
        else:
            self._at = lab.a.set_link("eth0", False)

    def check_moved(self, figure):
        """Call this when the program has done its work."""
        moved = self._daemons.a.events.expect("connection.up", 30, self._at, mode="adopted",
                                              device="rxe1")
        carried = packets_received(self._lab.b, "rxe1") - self._packets
        assert carried > 1000
        figure(f"moved after {moved.at - self._at:.2f} s, and rxe1 carried {carried} packets")


def fail_while_held(lab, daemons, fault, hold, processes, qps=1):
    hold.wait(processes)
    await_match(daemons, qps)
    failure = Failure(lab, daemons, fault)
    hold.end()
    return failure


def write_random_file(host, path, mib):
    """Returns its digest."""
    host.run(f"head -c {mib}M /dev/urandom > {path}", timeout=120)
    return digest(host, path)


def digest(host, path):
    return host.run(["md5sum", path], timeout=120).out.split()[0]


@pytest.mark.parametrize("name, fault", cases())
def test_program_finishes_on_the_other_rail(lab, daemons, name, fault, figure):
    if name == "write_bw_cm":
        # perftest's client may connect its second QP before the server listens, and then crashes.
        drop_cm_rejects(lab.a)
    hold = Hold(lab)
    pair = Pair(lab, PROGRAMS[name])
    failure = fail_while_held(lab, daemons, fault, hold, pair.ends, pair.program.qps)
    pair.finish()
    failure.check_moved(figure)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_rcopy_copies_a_file_intact(lab, daemons, fault, figure):
    sent = write_random_file(lab.a, "/tmp/original", 4)
    hold = Hold(lab)
    pair = Pair(lab, Program("rcopy", "rcopy /tmp/original {rail}:/tmp/copy", 7427, uses_cm=True))
    failure = fail_while_held(lab, daemons, fault, hold, pair.ends)
    assert pair.client.wait(90) == 0
    assert digest(lab.b, "/tmp/copy") == sent
    failure.check_moved(figure)
    wait_until(lambda: not daemons.b.connections(), 30, "the server to close its QP")
    assert pair.server.running


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("launch", ["rdmactl_run", "mpirun_x"])
def test_mpi_job_passes_its_integrity_check(lab, daemons, fault, launch, figure):
    prefix = RUN
    if launch == "mpirun_x":
        prefix = lab.a.run("rdmactl run --env | sed 's/^/-x /'").out.split()
    hold = Hold(lab)
    job, remote = mpirun(lab, [*prefix, *NETPIPE.split()])
    failure = fail_while_held(lab, daemons, fault, hold, (job, remote))
    assert job.wait(180) == 0
    job.expect("Integrity check passed", errors=True)
    failure.check_moved(figure)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_ucx_finishes_with_its_srq_and_its_ud_qp(lab, daemons, fault, figure):
    command = f"env {UCX_SETTINGS} {Ucx().perftest()} -t tag_bw -s 4096 -n 2000 -w 10"
    hold = Hold(lab)
    pair = Pair(lab, same_options(command, 13337, user="root"))
    failure = fail_while_held(lab, daemons, fault, hold, pair.ends)
    pair.finish(180)
    failure.check_moved(figure)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_qemu_migrates_memory_intact(lab, daemons, fault, figure):
    """QEMU's retry count is 5, so a Hold would fail its QP. It is asked to pause instead.

    With the longest downtime allowed, it pauses after its first 100 ms of copying.
    """
    mib, uri = 32, f"rdma:{lab.b.ip}:4444"
    sent = write_random_file(lab.a, "/tmp/memory", mib)
    source = Qemu(lab.a, "/tmp/memory", mib)
    target = Qemu(lab.b, "/tmp/memory", mib, "-incoming", "defer")
    target.ask("migrate-incoming", {"uri": uri})
    source.ask("migrate-set-capabilities",
               {"capabilities": [{"capability": "pause-before-switchover", "state": True}]})
    source.ask("migrate-set-parameters", {"downtime-limit": 2_000_000})
    source.ask("migrate", {"uri": uri})
    source.await_migration("pre-switchover")
    await_match(daemons, 1)

    failure = Failure(lab, daemons, fault)
    source.ask("migrate-continue", {"state": "pre-switchover"})
    for qemu in source, target:
        qemu.await_migration("completed")
    for qemu in source, target:
        qemu.quit()
    assert digest(lab.b, "/tmp/memory") == sent
    failure.check_moved(figure)
