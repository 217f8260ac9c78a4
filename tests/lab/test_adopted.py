"""What rdmactl run promises beside a failover: it does no harm, nothing hangs, and QPs are seen."""

import re
import signal
import time

import pytest

from harness import now, wait_until
from support import rdmactl
from support.adopted import RUN, Hold, Pair, Program, packets_received, same_options

BARE = ()
PORT = 18515
ENDLESS = 10**8


def pingpong(count, options="", program="ibv_rc_pingpong", qps=1):
    return same_options(f"{program} -d rxe0 -g 1 -c -e -n {count} {options}", PORT, qps)


def without_numbers(process):
    result = process.result()
    return result.status, [re.sub(r"0x\w+|[\d.]+", "N", text) for text in (result.out, result.err)]


def flow(lab, device):
    """Wait for more packets than the daemons' heartbeats could account for."""
    before = packets_received(lab.b, device)
    wait_until(lambda: packets_received(lab.b, device) > before + 600, 20, f"traffic on {device}")


def reason_shown(daemon):
    """Why its first adopted QP is not healed."""
    shown = [one for one in daemon.connections() if one["state"] == "unmatched"]
    return shown and shown[0]["mode"] == "adopted" and shown[0]["obstacle"]


def test_peer_that_is_not_under_it_sees_the_packets_of_bare_verbs(lab, daemons):
    def repeated():  # A guest that pauses for 67 ms makes either run repeat a message.
        return lab.b.hw_counter("duplicate_request")

    runs = []
    for wrappers in (BARE, BARE), (RUN, BARE):
        before = repeated()
        counter = lab.b.count("udp dport 4791 @th,64,8 != 0x11")  # all but ACKs
        pair = Pair(lab, pingpong(100), wrappers)
        pair.finish()
        counter.end()
        runs.append((counter.packets() - (repeated() - before), without_numbers(pair.client)))
    assert runs[0] == runs[1] and runs[0][0] == 400
    daemons.a.events.expect("connection.closed", mode="adopted", pid=pair.client.pid)


def test_error_of_an_unmatched_qp_reaches_the_program_and_the_daemon_names_it(lab, daemons):
    pair = Pair(lab, pingpong(ENDLESS), (RUN, BARE))
    wait_until(lambda: (reason_shown(daemons.a) or {}).get("reason") == "not_adopted", 10,
               "the peer's daemon to answer")
    assert "rdmactl run" in rdmactl(lab.a, "show", daemons.a.connection()["id"], status=1).out
    pair.client.signal(signal.SIGSTOP)  # The event has a cause only if the daemon knows it by then.
    daemons.a.events.expect("rail.down", since=lab.a.set_link("eth0", False))
    pair.client.signal(signal.SIGCONT)
    assert pair.client.wait(30) == 1
    assert re.search(r"Failed status .* for wr_id [12]$", pair.client.result().err, re.M)
    down = daemons.a.events.expect("connection.down", mode="adopted", pid=pair.client.pid)
    assert down["error"]["cause"] == "link_down"


def test_copies_give_way_when_the_program_needs_its_memlock(lab, daemons):
    """The two regions take 800 KB. The first one's copy leaves no room for the second."""
    limited = "prlimit", f"--memlock={1000 * 1024}", *RUN
    command = f"ib_write_bw -d rxe0 -x 1 -F -s 200000 -q 2 --mr_per_qp -t 2 -n {ENDLESS // 100}"
    pair = Pair(lab, same_options(command, PORT, qps=2), (limited, limited))
    wait_until(lambda: len(daemons.a.events.all("connection.up", mode="adopted")) == 2, 20,
               "both QPs to be matched")
    assert not any(shown["moves"] for shown in daemons.a.connections())
    began = now()
    daemons.a.ask("reconnect", "--all")
    wait_until(lambda: len(daemons.a.events.all("connection.up", began, device="rxe0")) == 2, 20,
               "both to heal on their own device")
    flow(lab, "rxe0")
    assert all(end.running for end in pair.ends)


def test_matched_qp_carries_only_the_programs_requests_and_moves_there_and_back(lab, daemons):
    pair = Pair(lab, pingpong(ENDLESS))
    pair.await_match(daemons)
    to_qp = f"udp dport 4791 @th,104,24 {daemons.b.connection()['qpn']}"
    own, other = (lab.b.count(f"{to_qp} @th,64,8 {test} {{ 0, 1, 2, 0x11 }}")
                  for test in ("==", "!="))
    began = now()
    daemons.b.kill()
    daemons.b.start()
    daemons.a.events.expect("path.up", since=began, device="rxe1")
    flow(lab, "rxe0")
    assert own.packets() > 0 and other.packets() == 0
    assert daemons.a.connection()["generation"] == 1

    cut = lab.b.drop_all("eth0")
    daemons.a.events.expect("connection.up", since=cut.started, device="rxe1")
    flow(lab, "rxe1")
    daemons.a.events.expect("connection.up", 20, cut.end(), device="rxe0")
    flow(lab, "rxe0")
    began = now()
    rdmactl(lab.a, "drain", "rxe0", user="root")
    daemons.a.events.expect("connection.up", since=began, device="rxe1")
    flow(lab, "rxe1")
    lab.a.run("rdmactl drain --undo rxe0")
    lab.a.remove_device("rxe1")
    wait_until(lambda: "rxe1" not in lab.a.listdir("/sys/class/infiniband"), 10,
               "the program to let go of its standby")
    flow(lab, "rxe0")
    assert all(end.running and not end.errors for end in pair.ends)


def test_outage_past_the_limit_ends_the_program_with_a_verbs_error(lab, daemons):
    brief = "rdmactl", "run", "--give-up", "2s", "--"
    pair = Pair(lab, pingpong(ENDLESS), (brief, brief))
    pair.await_match(daemons)
    for interface in "eth1", "eth0":
        lab.a.set_link(interface, False)
    for end in pair.ends:
        assert end.wait(30) == 1 and "Failed status" in end.result().err
    assert daemons.a.events.expect("connection.closed")["error"]["reason"] == "gave_up"


@pytest.mark.long
@pytest.mark.parametrize("waits_for", ["answer", "receive"])
def test_qp_that_retransmits_after_a_stall_is_not_taken_for_a_hung_one(lab, daemons, waits_for):
    options = "-d rxe0 -x 1 -F"
    if waits_for == "answer":
        hold = Hold(lab)
        pair = Pair(lab, same_options(f"ib_atomic_bw {options} -u 19 -n 10000", PORT))
        hold.wait(pair.ends)
    else:
        sends = f"ib_send_bw {options} -s 64 -n"
        pair = Pair(lab, Program(f"{sends} 100", f"{sends} 10000 {{mgmt}}", PORT))
    pair.await_match(daemons)
    daemons.a.events.expect("path.down", since=lab.b.drop_rdma("eth1").started, device="rxe1")
    drop = lab.b.drop_rdma("eth0")
    daemons.a.events.expect("connection.stalled", since=drop.started)
    drop.end()
    resumed = daemons.a.events.expect("connection.resumed")
    daemons.a.events.expect("connection.blocked", 20, resumed.at)
    # A hung QP would be replaced within this. The atomics are retransmitted only every 2.1 s.
    time.sleep(35 if waits_for == "answer" else 5)
    assert not daemons.a.events.all("connection.down") and pair.client.running
    if waits_for == "answer":
        hold.end()
        pair.finish()


@pytest.mark.long
def test_send_without_a_route_behind_an_unanswered_one_is_healed(lab, daemons):
    """Linux 6.1 leaves that QP hanging. The ACK timeout is too long to fail the earlier send."""
    paced = "--rate_limit=20 --rate_units=p --rate_limit_type=SW --burst_size=1"
    pair = Pair(lab, same_options(f"ib_write_bw -d rxe0 -x 1 -F -s 64 -n 400 -Q 1 -u 19 {paced}",
                                  PORT))
    pair.await_match(daemons)
    pair.server.signal(signal.SIGSTOP)  # It would agree to a move.
    drop = lab.b.drop_rdma("eth0")
    daemons.a.events.expect("connection.stalled", since=drop.started)
    daemons.a.events.expect("rail.down", since=lab.a.set_link("eth0", False))
    time.sleep(0.5)  # The length of the outage, in which the client posts several sends.
    drop.end()
    daemons.a.events.expect("path.up", since=lab.a.set_link("eth0", True), device="rxe0")
    pair.server.signal(signal.SIGCONT)
    pair.finish()
    assert daemons.a.events.all("connection.down")


@pytest.mark.parametrize("fault", ["moved", "recovering"])
def test_sender_whose_peer_is_killed_gets_a_timeout(lab, daemons, fault):
    pair = Pair(lab, same_options(f"ib_write_bw -d rxe0 -x 1 -F -s 4096 -n {ENDLESS // 100}", PORT))
    pair.await_match(daemons)
    if fault == "moved":
        daemons.a.events.expect("connection.up", since=lab.b.drop_all("eth0").started,
                                device="rxe1")
    else:
        daemons.a.events.expect("connection.stalled", since=lab.b.drop_rdma().started)
        daemons.a.ask("reconnect", "--all")
        daemons.a.events.expect("connection.down")
    pair.server.signal(signal.SIGKILL)
    assert pair.client.wait(30) != 0
    assert "Failed status 12" in pair.client.result().err
