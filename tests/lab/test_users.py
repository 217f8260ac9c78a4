"""Two ordinary users on one host. tests/sim/test_users.c has a case for each quota."""

import errno
import json
import re
import signal

import pytest

from harness import now, wait_until
from support import PORT, Daemon, Records, Shell, rdmactl, start_daemons, start_traffic
from support.users import OTHER_UID, OtherShell, rdmactl_as_other, spawn_as_other

CONFIGURATION = "/etc/rdmad/rdmad.conf"


def assert_fails(reply, number, words):
    assert reply["result"] == -number and words in reply["message"], reply


def expect_quota(daemon, key):
    daemon.process.expect(rf"quota.reached uid {OTHER_UID}.*\] {key}", 15, errors=True)


def nobody_at(lab):
    """An address on the lab's own management cable that no guest has."""
    return lab.b.mgmt[:-1] + "9"


def memory_kib(daemon, field):
    status = daemon.host.read(f"/proc/{daemon.process.pid}/status")
    return int(re.findall(field + r":\s+(\d+)", status)[0])


def test_another_user_can_neither_see_nor_touch_a_connection(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    hers = daemons.b.connection()["id"]
    other = OtherShell(lab.b)

    def pry():
        status = json.loads(rdmactl_as_other(lab.b, "status", "--json").out)
        assert status["connections"] == status["listeners"] == []
        for command in "show", "reconnect":
            assert "no connection of yours" in rdmactl_as_other(lab.b, command, hers, status=1).err
        assert hers[:8] not in rdmactl_as_other(lab.b, "reconnect", "--all").out
        assert_fails(other.attempt("listen", PORT), errno.EADDRINUSE, "in use")

    pry()
    assert "only root" in rdmactl_as_other(lab.b, "drain", "rxe0", status=1).err
    for words in ["peers"], ["metrics"], ["ping", lab.a.ip, "-c", 1, "--json"]:
        assert hers[:8] not in rdmactl_as_other(lab.b, *words).out
    assert "Permission denied" in spawn_as_other(lab.b, "cat", "/run/rdmad/ledger").expect(
        "ledger", errors=True).text

    # While its owner is stopped, only the state file says who owns it.
    server.process.signal(signal.SIGSTOP)
    daemons.b.kill()
    daemons.b.start()
    assert daemons.b.connection()["state"] == "unclaimed"
    pry()
    watcher = Records(spawn_as_other(lab.b, "rdmactl", "events", "--json", "--snapshot"))
    assert watcher.expect("snapshot")["connections"] == []
    server.process.signal(signal.SIGCONT)
    daemons.b.events.expect("connection.restored", connection=hers)
    client.assert_undisturbed()

    rdmactl(lab.b, "reconnect", hers)
    daemons.b.events.expect("connection.up", connection=hers, generation=2)
    rdmactl(lab.b, "drain", "rxe1", user="root")
    watcher.expect("device.drained")
    assert hers[:8] not in watcher.process.transcript()


def test_refusal_names_the_quota_and_spares_other_users(lab):
    lab.a.write(CONFIGURATION, "[user_quota]\nclients = 1\nconnections = 1\nlisteners = 1\n")
    lab.b.write(CONFIGURATION, "[peer_quota]\npending_accepts = 1\n")
    daemons = start_daemons(lab)
    watcher = Records(lab.a.spawn(["rdmactl", "events", "--json", "--snapshot"], user="app"))
    watcher.expect("snapshot")
    server, other = Shell(lab.b), OtherShell(lab.a)
    server.do("listen", PORT)

    assert_fails(OtherShell(lab.a, opening=None).attempt("open"), errno.EDQUOT,
                 "[user_quota] clients")
    other.do("listen", PORT)
    assert_fails(other.attempt("listen", PORT + 1), errno.EDQUOT, "[user_quota] listeners")
    other.do("connect_start", lab.b.ip, PORT)
    server.do("request", 5000)
    assert_fails(other.attempt("connect", lab.b.ip, PORT), errno.EDQUOT,
                 "[user_quota] connections")
    daemons.a.events.expect("quota.reached", uid=OTHER_UID, peer_name=None)

    client = Shell(lab.a)
    assert_fails(client.attempt("connect", lab.b.ip, PORT), errno.EDQUOT,
                 "at the peer, a quota is used up ([peer_quota] pending_accepts")
    daemons.b.events.expect("quota.reached", peer_name="host-a")
    server.do("reject")
    client.connect(server)
    client.pass_message(server)
    watcher.expect("connection.up")
    assert not watcher.all("quota.reached")


def test_unread_replies_count_against_their_user(lab):
    lab.a.write(CONFIGURATION, "[user_quota]\nbuffered_output = 64KiB\n")
    daemon = Daemon(lab.a)
    other = OtherShell(lab.a)
    other.set(timeout_ms=60000)
    # These make each status larger than the kernel's buffer, so each session holds a slice of it.
    other.process.send(f"connect_start {nobody_at(lab)} {PORT}\n" * 500 + "info")
    other.expect("reply", command="info")
    other.do("listen", 0)
    flood = spawn_as_other(lab.a, "lab-flood", lab.b.ip, PORT, 0, 24)
    wait_until(lambda: other.attempt("listen", 0)["result"], 30, "the quota to be used up")
    expect_quota(daemon, "buffered_output")
    assert_fails(other.attempt("listen", PORT), errno.EDQUOT, "[user_quota] buffered_output")
    assert "buffered_output" in rdmactl_as_other(lab.a, "status", status=1).err
    Shell(lab.a).do("listen", PORT)
    assert len(daemon.ask("status", user="app")["listeners"]) == 1
    # The requests that queue behind those replies cost the daemon no time.
    wait_until(lambda: "(sleeping)" in lab.a.read(f"/proc/{daemon.process.pid}/status"), 10,
               "the daemon to sleep")
    flood.kill_group()
    wait_until(lambda: not other.attempt("listen", 0)["result"], 5, "the quota to be given back")


@pytest.mark.parametrize("kernel", ["new", "old"])
def test_client_in_another_network_namespace_is_told_so(lab, kernel):
    preload = ["env", "LD_PRELOAD=/usr/local/bin/old-kernel.so"] if kernel == "old" else []
    daemon = Daemon(lab.a, wrapper=preload)
    assert_fails(OtherShell(lab.a, "unshare", "--net", opening=None).attempt("open"), errno.EXDEV,
                 "another network namespace")
    OtherShell(lab.a, "unshare", "--mount", "--ipc").do("listen", PORT)
    assert ("no SO_NETNS_COOKIE" in daemon.process.transcript()) == (kernel == "old")


def test_namespace_is_the_daemons_and_not_that_of_whoever_made_its_socket(lab):
    socket = "/run/rdmad/broker.sock"
    starter = lab.a.spawn(["unshare", "--net", "systemd-socket-activate", "--seqpacket", "--listen",
                           socket, "nsenter", "--net=/proc/1/ns/net", "rdmad"])
    starter.expect("Listening on", errors=True)
    lab.a.run(["chmod", "666", socket])
    beside_socket = OtherShell(lab.a, "nsenter", f"--net=/proc/{starter.pid}/ns/net", opening=None)
    beside_socket.do("use", 0)
    assert_fails(beside_socket.attempt("open"), errno.EXDEV, "another network namespace")
    Shell(lab.a).do("listen", PORT)


def test_flood_by_one_user_does_not_slow_anothers_healing(lab, figure):
    lab.a.write(CONFIGURATION,
                "[user_quota]\nclients = 16\nconnections = 200\nbuffered_output = 256KiB\n")
    daemons = start_daemons(lab)
    for daemon in daemons:
        daemon.events.process.kill_group()  # It would print the whole flood.
    client, _ = start_traffic(lab.a, lab.b)
    Records(spawn_as_other(lab.b, "lab-many", "--listen", PORT + 1)).expect("listening")

    def heal(after):
        fault = lab.b.drop_rdma()
        client.expect("down", since=fault.started)
        assert fault.packets() > 0
        ended = fault.end()
        healed = client.heals(ended, after=after)
        return healed, healed.at - ended

    quiet, usual = heal(None)
    before = memory_kib(daemons.a, "VmHWM")
    flood = Records(spawn_as_other(lab.a, "lab-flood", lab.b.ip, PORT + 1, 20, 0))
    expect_quota(daemons.a, "clients")
    expect_quota(daemons.a, "connections")
    spawn_as_other(lab.a, "lab-flood", lab.b.ip, PORT + 1, 0, 60)
    expect_quota(daemons.a, "buffered_output")
    began = flood.expect("flood", since=now())
    _, flooded = heal(quiet)
    Shell(lab.a).do("listen", PORT)
    ended = flood.expect("flood", since=now(), connects=lambda n: n > began["connects"])
    growth = memory_kib(daemons.a, "VmHWM") - before
    assert growth < 4 << 10
    figure(f"healed in {usual:.2f} s alone and {flooded:.2f} s beside {ended['calls']} calls and "
           f"{ended['connects']} connects; the daemon grew by {growth} KiB")


def limit(host, process, *limits):
    host.run(["prlimit", "--pid", process.pid, *limits])


def test_daemon_short_of_files_says_so_and_still_heals(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    held = len(lab.a.listdir(f"/proc/{daemons.a.process.pid}/fd"))
    limit(lab.a, daemons.a.process, f"--nofile={held + 6}:")
    shell = OtherShell(lab.a, opening=None)
    assert_fails(shell.attempt("open"), errno.EMFILE, "rdmad could not get a system resource")
    assert "too many open files" in rdmactl(lab.a, "status", status=1).err
    rdmactl(lab.a, "reconnect", "--all", user="root")
    healed = client.heals(now(), timeout=5)

    limit(lab.a, daemons.a.process, "--nofile=3:")
    shell.begin("open")
    daemons.a.process.expect("cannot accept a connection: Too many open files", errors=True)
    # A new address makes it scan. With no fd that fails, which must not be taken for a removal.
    lab.a.add_address("eth2", "203.0.113.77/24")
    daemons.a.process.expect("cannot read the ports and addresses", errors=True)
    limit(lab.a, daemons.a.process, "--nofile=1024:")
    assert shell.finish()["result"] == 0
    client.flows(generation=healed["generation"])
    assert "is gone" not in daemons.a.process.transcript()


def test_daemon_short_of_memory_says_so_and_carries_on(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    daemons.a.events.process.kill_group()
    shell = Shell(lab.a)
    limit(lab.a, daemons.a.process, f"--data={memory_kib(daemons.a, 'VmData') << 10}:")
    flood = spawn_as_other(lab.a, "lab-flood", nobody_at(lab), PORT, 1, 0)

    def is_refused():
        reply = shell.attempt("connect", lab.b.ip, PORT + 1)
        return reply["result"] == -errno.ENOMEM and "Cannot allocate memory" in reply["message"]

    wait_until(is_refused, 20, "the daemon to run out of memory")
    wait_until(lambda: "out of memory" in lab.a.run(["rdmactl", "status"], check=False).err, 10,
               "a status to be refused")
    daemons.a.process.expect("cannot read the ports and addresses", errors=True)
    flood.kill_group()
    limit(lab.a, daemons.a.process, "--data=unlimited:")
    client.assert_undisturbed()
    client.assert_heals_from_a_drop(lab.b)


def test_application_short_of_files_or_locked_memory_is_told_which(lab, daemons):
    """A lone connect makes its QP before the accept, so it fails with no accept."""
    idle_server, server, shell = Shell(lab.b), Shell(lab.b), OtherShell(lab.a)
    idle_server.do("listen", PORT)
    server.do("listen", PORT + 1)

    def connect():
        return shell.attempt("connect", lab.b.ip, PORT)

    limit(lab.a, shell.process, "--nofile=4:")
    assert_fails(shell.attempt("open"), errno.EMFILE, "Too many open files")
    assert_fails(connect(), errno.EMFILE, "Too many open files")
    limit(lab.a, shell.process, "--nofile=1024:")
    for too_little in 0, 4096:
        limit(lab.a, shell.process, f"--memlock={too_little}:")
        assert_fails(connect(), errno.ENOMEM, "memlock")
    limit(lab.a, shell.process, "--memlock=1048576:")
    shell.begin("connect", lab.b.ip, PORT + 1)
    server.accept()
    assert shell.finish()["result"] == 0


def test_daemon_short_of_locked_memory_says_so(lab):
    unprivileged = ["prlimit", "--memlock=0:0", "setpriv", "--bounding-set=-ipc_lock"]
    daemon, _ = Daemon(lab.a, wrapper=unprivileged), Daemon(lab.b)
    Shell(lab.b).do("listen", PORT)
    shell = Shell(lab.a)
    shell.set(timeout_ms=1000)
    assert_fails(shell.attempt("connect", lab.b.ip, PORT), errno.ENOMEM, "memlock")
    assert daemon.process.running
