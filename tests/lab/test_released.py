"""The last release's daemon, library and rdmactl, run against those of this tree.

tools/released.sh names the release and builds it. The applications are always this tree's
lab-checker, lab-traffic and lab-keys, loaded with one library or the other, so those may link
only the calls that the release has. lab-shell always has this tree's library.
"""

import json
import signal
from typing import NamedTuple

import pytest

from harness import Host, Lab, Process, now, wait_until
from support import PORT, Daemon, Daemons, Traffic, start_server
from support.building import TOP, run_here
from support.checker import Checkers
from support.doctor import doctor_hosts
from support.keys import start_keys
from support.managed_shell import ManagedShell, connect_managed
from support.srq import SrqCheckers

OLD, NEW = "old", "new"
FOLDER = "/tmp/released"
# What to put before a command to run it with that version's programs and library.
USING = {OLD: ["env", f"PATH={FOLDER}:/usr/local/bin", f"LD_LIBRARY_PATH={FOLDER}"], NEW: []}


class Versions(NamedTuple):
    """host-a dials, and host-b accepts."""

    daemon_a: str
    library_a: str
    daemon_b: str
    library_b: str


@pytest.fixture(scope="module")
def released_programs() -> bytes:
    return (TOP / run_here(TOP / "tools/released.sh", "build").splitlines()[-1]).read_bytes()


@pytest.fixture(autouse=True)
def install_release(released_programs: bytes, lab: Lab) -> None:
    for host in lab.hosts:
        host.write("/tmp/released.tar", released_programs)
        host.run(f"mkdir -m 755 {FOLDER} && tar -xf /tmp/released.tar -C {FOLDER}")


def assert_version(host: Host, process: Process, version: str) -> None:
    assert (FOLDER in host.read(f"/proc/{process.pid}/maps")) == (version == OLD)


def start_daemon(host: Host, version: str) -> Daemon:
    daemon = Daemon(host, wrapper=USING[version])
    assert_version(host, daemon.process, version)
    return daemon


def start_connections(lab: Lab, versions: Versions) -> tuple[Daemons, Checkers, Traffic]:
    """One managed and one raw connection on the first rail. Both may move to the second."""
    daemons = Daemons(start_daemon(lab.a, versions.daemon_a),
                      start_daemon(lab.b, versions.daemon_b))
    dialler, acceptor = USING[versions.library_a], USING[versions.library_b]
    # An outstanding atomic would keep its QP until that fails, which makes each move slow.
    managed = Checkers(lab, 1, "no-atomics", wrappers=(dialler, acceptor))
    server = start_server(lab.b, "--move", port=PORT + 1, wrapper=acceptor)
    raw = Traffic(lab.a, "--move", lab.b.ip, PORT + 1, wrapper=dialler)
    for application in managed.client, raw:
        assert_version(lab.a, application.process, versions.library_a)
    for application in managed.server, server:
        assert_version(lab.b, application.process, versions.library_b)
    daemons.a.events.expect("path.up", device="rxe1")
    return daemons, managed, raw


def all_are_ready(daemons: Daemons, count: int) -> bool:
    return all([(shown["state"], shown["path_state"]) for shown in daemon.connections()]
               == [("ready", "up")] * count for daemon in daemons)


# The first two put each library on the other version's daemon in both roles, and make each daemon
# and each library dial the other version.
@pytest.mark.parametrize("versions", [
    Versions(NEW, OLD, OLD, NEW),
    Versions(OLD, NEW, NEW, OLD),
    pytest.param(Versions(NEW, NEW, OLD, OLD), marks=pytest.mark.long),
    pytest.param(Versions(OLD, OLD, NEW, NEW), marks=pytest.mark.long),
    pytest.param(Versions(NEW, OLD, NEW, OLD), marks=pytest.mark.long),
    pytest.param(Versions(OLD, NEW, OLD, NEW), marks=pytest.mark.long),
], ids="-".join)
def test_mixed_versions_reconnect_fail_over_and_drain(lab: Lab, versions: Versions) -> None:
    daemons, managed, raw = start_connections(lab, versions)

    def expect_both_on(device: str, since: float) -> None:
        def arrived() -> set[str]:
            ups = daemons.a.events.all("connection.up", since, device=device)
            return {up["connection"] for up in ups}

        wait_until(lambda: len(arrived()) == 2, 20, f"both connections to come up on {device}")
        managed.flow()
        raw.flows()

    for daemon in daemons:
        began = now()
        daemon.ask("reconnect", "--all")
        expect_both_on("rxe0", began)

    cut = lab.b.drop_all("eth0")
    expect_both_on("rxe1", cut.started)
    assert cut.packets() > 0
    expect_both_on("rxe0", cut.end())

    for version, arguments, device in (OLD, ["rxe0"], "rxe1"), (NEW, ["--undo", "rxe0"], "rxe0"):
        began = now()
        lab.b.run([*USING[version], "rdmactl", "drain", *arguments])
        expect_both_on(device, began)

    host = lab.a if versions.daemon_a == NEW else lab.b
    expect_both_on("rxe1", host.set_link("eth0", False))
    managed.finish()


@pytest.mark.long
@pytest.mark.parametrize("dialler, acceptor", [(NEW, OLD), (OLD, NEW)])
def test_new_options_with_a_released_daemon(lab: Lab, dialler: str, acceptor: str) -> None:
    """Only a new dialler's own preference counts. The stall limit and the redial need neither."""
    start_daemon(lab.a, dialler)
    start_daemon(lab.b, acceptor)
    ignored, _ = connect_managed(lab.a, lab.b, ("", "rxe1"), PORT + 1)
    assert ignored.info()["device"] == "rxe0"
    client, server = connect_managed(lab.a, lab.b, ("rxe1", ""), redial=1, stall_ms=1500)
    assert client.info()["device"] == ("rxe1" if dialler == NEW else "rxe0")

    server.process.signal(signal.SIGKILL)
    client.event("down")
    server = ManagedShell(lab.b)
    server.do("listen", PORT)
    server.serve()
    assert client.event("up")["new_peer"]
    client.write_arrives(server)

    client.do("post")
    assert server.event("closed")["reason"] == "no_progress"


def test_upgrade_and_downgrade_restore_from_the_state_file(lab: Lab) -> None:
    daemons, managed, raw = start_connections(lab, Versions(OLD, OLD, OLD, OLD))
    lab.a.run(["rdmactl", "drain", "rxe1"])
    for side, version, how in [("a", NEW, signal.SIGTERM), ("b", NEW, signal.SIGKILL),
                               ("a", OLD, signal.SIGKILL), ("b", OLD, signal.SIGTERM)]:
        # A stopped application cannot register again, so only the state file has its connection.
        application = managed.client if side == "a" else managed.server
        application.process.signal(signal.SIGSTOP)
        previous = getattr(daemons, side)
        previous.process.signal(how)
        previous.process.wait()
        daemon = start_daemon(previous.host, version)
        daemons = daemons._replace(**{side: daemon})
        assert application.process.pid in {shown["pid"] for shown in daemon.connections()}
        application.process.signal(signal.SIGCONT)

        wait_until(lambda: all_are_ready(daemons, 2), 15, "both connections to be ready")
        assert "drained" in lab.a.run(["rdmactl", "devices"], check=False).out
        managed.flow()
        raw.assert_undisturbed()
    assert managed.recoveries() == 0

    lab.a.run(["rdmactl", "drain", "--undo", "rxe1"])
    raw.heals(lab.b.drop_all("eth0").started, timeout=10)
    managed.flow()
    managed.finish()


@pytest.mark.long
def test_watch_keeps_paths_to_a_released_peer_through_its_upgrade(lab: Lab) -> None:
    def paths(up: int) -> bool:
        return watcher.ask("peers")["watched"][0]["paths_up"] == up

    lab.a.write("/etc/rdmad/rdmad.conf", "[watch]\nhosts = host-b\n")
    peer, watcher = start_daemon(lab.b, OLD), start_daemon(lab.a, NEW)
    wait_until(lambda: paths(4), 15, "a path on every rail")
    assert "host-b" in lab.a.run([*USING[OLD], "rdmactl", "peers"]).out
    fault = lab.b.drop_rdma("eth1")
    watcher.events.expect("path.cause", 30, device="rxe1",
                          error=lambda error: error["cause"] == "rdma_filtered")
    fault.end()
    for version in NEW, OLD:
        wait_until(lambda: paths(4), 15, "the paths to return")
        peer.kill()
        began = now()
        peer = start_daemon(lab.b, version)
        watcher.events.expect("peer.restarted", 20, began)
    wait_until(lambda: paths(4), 15, "the paths to return")


def test_each_rdmactl_works_with_the_other_version(lab: Lab) -> None:
    daemons = Daemons(start_daemon(lab.a, NEW), start_daemon(lab.b, OLD))
    for host, version, peer in (lab.a, OLD, "host-b"), (lab.b, NEW, "host-a"):
        for words in ["status"], ["devices"], ["ping", peer], ["peers"]:
            assert host.run([*USING[version], "rdmactl", *words]).out
    for words in ["status", "--closed"], ["events", "--since", "1h"]:
        assert "upgrade it" in lab.b.run([*USING[NEW], "rdmactl", *words], check=False).err
    assert "too old" in daemons.b.ask("health")["message"]

    # The first receiver is the released rdmactl on this tree's library.
    text = "".join(f"{number}\n" for number in range(50_000))
    for port, (sending, receiving) in enumerate([(USING[NEW], ["env", f"PATH={FOLDER}"]),
                                                 (USING[OLD], USING[NEW])], PORT):
        receiver = lab.b.spawn(f"exec {' '.join(receiving)} rdmactl pipe --listen {port} "
                               f"> /tmp/received", "app")
        wait_until(lambda: port in {shown["port"] for shown in
                                    daemons.b.ask("status")["listeners"]}, 10, "the listener")
        sender = lab.a.run([*sending, "rdmactl", "pipe", "--json", "host-b", port], "app",
                           input=text)
        assert json.loads(sender.err)["complete"] and receiver.wait() == 0
        assert lab.b.read("/tmp/received") == text

    # The released daemon resolves a name for this tree's library.
    receiver = lab.a.spawn(["rdmactl", "pipe", "--listen", PORT], "app")
    wait_until(lambda: daemons.a.ask("status")["listeners"], 10, "the listener")
    lab.b.run(["rdmactl", "pipe", "host-a", PORT], "app", input="hello\n")
    assert receiver.wait() == 0


@pytest.mark.long
@pytest.mark.parametrize("side", ["a", "b"])
def test_renamed_device_keeps_a_released_library_and_peer(lab: Lab, side: str) -> None:
    host = getattr(lab, side)
    daemons = Daemons(*(start_daemon(each, NEW if each is host else OLD) for each in lab.hosts))
    managed = Checkers(lab, 1, "stay", wrappers=(USING[OLD], USING[OLD]))
    daemon = getattr(daemons, side)
    host.run("rdma dev set rxe0 name roce0")
    try:
        wait_until(lambda: daemon.connection()["device"] == "roce0", 10, "the new name")
        for restarted in None, *daemons:
            if restarted:
                restarted.kill()
                restarted.start()
            wait_until(lambda: all_are_ready(daemons, 1), 10, "the connection to be ready")
            began = now()
            daemons.a.ask("reconnect", "--all")
            daemons.a.events.expect("connection.up", 5, began)
            managed.flow()
        managed.finish()
    finally:
        host.run("rdma dev set roce0 name rxe0")


@pytest.mark.long
def test_doctor_works_across_versions(lab: Lab) -> None:
    start_daemon(lab.a, NEW)
    start_daemon(lab.b, OLD)
    for host, peer in (lab.a, "host-b"), (lab.b, "host-a"):
        for version in OLD, NEW:
            output = host.run([*USING[version], "rdmactl", "doctor", "--json", peer]).out
            assert [probe["result"] for probe in json.loads(output)["probes"]] == ["ok"] * 8

    for host, version in (lab.a, NEW), (lab.b, OLD):
        report = host.run([*USING[version], "rdmactl", "doctor", "--save", "-"]).out
        lab.a.write(f"/tmp/{version}.json", report)
    for version in OLD, NEW:
        output = lab.a.run([*USING[version], "rdmactl", "doctor", "--json", "--compare",
                            "/tmp/old.json", "/tmp/new.json"]).out
        assert len(json.loads(output)["paths"]) == 2


@pytest.mark.long
def test_daemon_with_a_key_and_the_release_refuse_each_other(lab):
    lab.a.write("/etc/rdmad/rdmad.conf", "[access]\nkey_file = /etc/rdmad/key\n")
    lab.a.write("/etc/rdmad/key", "0123456789abcdef" * 4)
    lab.a.run("chmod 600 /etc/rdmad/key")
    new, old = start_daemon(lab.a, NEW), start_daemon(lab.b, OLD)
    assert "the peer has none" in new.ask("ping", lab.b.ip)["failure"]["message"]
    assert "Required key not available" in old.ask("ping", lab.a.ip)["failure"]["message"]
    assert not new.ask("peers")["peers"] + old.ask("peers")["peers"]


@pytest.mark.long
@pytest.mark.parametrize("versions", [Versions(NEW, OLD, OLD, NEW), Versions(OLD, NEW, NEW, OLD),
                                      Versions(NEW, OLD, NEW, OLD)], ids="-".join)
def test_release_works_with_a_large_clusters_host(lab: Lab, versions: Versions) -> None:
    daemons, managed, _ = start_connections(lab, versions)
    for host, version in (lab.a, versions.daemon_a), (lab.b, versions.daemon_b):
        if version == NEW:
            host.write("/etc/rdmad/rdmad.conf",
                       "[connections]\nshare_tcp_from = 0\n[heartbeat]\nbudget = 1\n")
            host.run(["rdmactl", "reload"])
    cut = lab.b.drop_all("eth0")
    wait_until(lambda: len(daemons.a.events.all("connection.up", cut.started, device="rxe1")) == 2,
               10, "both connections to move")
    daemons.a.events.expect("path.down", device="rxe0")
    wait_until(lambda: len(daemons.a.ask("peers")["peers"][0]["links"]) == 1, 10, "TCP to give up")
    daemons.a.events.expect("path.up", since=cut.end(), device="rxe0")
    managed.flow()
    managed.finish()


@pytest.mark.long
def test_the_release_takes_no_orders_and_is_examined_by_a_newer_daemon(lab: Lab) -> None:
    start_daemon(lab.a, NEW)
    start_daemon(lab.b, OLD)
    output = doctor_hosts(lab.a, "host-b,host-a")
    finding, = output["findings"]
    assert (finding["host"], finding["severity"]) == ("host-b", "info")
    assert "too old to take orders" in finding["evidence"]
    assert list(output.results.values()) == ["ok"] * 4
    assert doctor_hosts(lab.a, "host-b")["unchecked"] == ["host-b"]
    refused = lab.b.run(["rdmactl", "doctor", "--hosts", "host-a,host-b"], check=False)
    assert refused.status == 1 and 'has no command "order"' in refused.err


def test_each_library_looks_up_the_keys_of_the_other(lab: Lab, daemons: Daemons) -> None:
    old, new = start_keys(lab, (USING[OLD], USING[NEW]))
    assert_version(lab.a, old.process, OLD)
    old.write(new, new.register(200, 5))
    new.write(old, old.register(200, 5))


@pytest.mark.long
def test_key_that_the_old_library_cannot_use_is_explained(lab: Lab, daemons: Daemons) -> None:
    old, new = start_keys(lab, (USING[OLD], USING[NEW]))
    last_narrow, first_wide = new.register(16383, 16383) + new.register(1, 1)
    old.write(new, [last_narrow])
    assert old.ask(f"write {first_wide}", "written")["status"] == 10  # IBV_WC_REM_ACCESS_ERR
    wait_until(lambda: "the peer has librdmaclient 0.1" in new.ask("sum", "sum")["ending"], 10,
               "the new library to name the cause")


@pytest.mark.long
def test_released_peer_sends_to_a_group_with_an_srq(lab):
    start_daemon(lab.a, OLD)
    checkers = SrqCheckers(lab, start_daemon(lab.b, NEW), 32, "single-packets", wrapper=USING[OLD])
    assert_version(lab.a, checkers.clients[0].process, OLD)
    checkers.survive_a_black_hole()
    checkers.use_every_receive()
    checkers.finish()
