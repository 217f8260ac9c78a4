"""Daemons with a shared key file. tests/service has the file's syntax, and the attacks on TLS."""

import pytest

from harness import wait_until
from support import PORT, Daemon, Traffic, rdmactl, start_daemons, start_traffic
from support.doctor import doctor
from support.sockets import peer_sockets

KEY_FILE = "/etc/rdmad/key"
OLD, NEW = "0123456789abcdef" * 4, "fedcba9876543210" * 4
# A TCP segment that begins with a frame's length and a hello, after a header with timestamps.
CLEAR_HELLO = "tcp sport 918 @th,288,40 0x0172646d64"


def write_keys(host, *keys, mode="600"):
    host.write("/etc/rdmad/rdmad.conf", f"[access]\nkey_file = {KEY_FILE}\n")
    host.write(KEY_FILE, "\n".join(keys))
    host.run(["chmod", mode, KEY_FILE])


def reload_keys(host, *keys):
    write_keys(host, *keys)
    assert "key_file" in rdmactl(host, "reload", user="root").out


def assert_told(daemon, other, words):
    """In a ping, in doctor, and in the log."""
    host = daemon.host
    assert words in rdmactl(host, "ping", other.ip, status=1).err
    assert words in doctor(host, other.ip).faults[0]["evidence"]
    daemon.process.expect(f"cannot talk to the daemon at {other.ip}: {words}", errors=True)


def test_keys_are_introduced_and_rotated_under_traffic(lab):
    clear = lab.a.count(CLEAR_HELLO)
    daemons = start_daemons(lab)
    client, server = start_traffic(lab.a, lab.b)
    assert clear.packets() > 0

    reload_keys(lab.b, OLD)
    wait_until(lambda: not peer_sockets(lab.a), 5, "the sockets without a key to close")
    hellos = clear.packets()
    reload_keys(lab.a, OLD)
    rdmactl(lab.a, "ping", lab.b.ip)
    with_old_key = set(peer_sockets(lab.a))
    for host in lab.hosts:
        reload_keys(host, OLD, NEW)
    assert with_old_key <= set(peer_sockets(lab.a))

    for daemon in daemons:
        since = daemon.process.mark()
        reload_keys(daemon.host, NEW)
        Traffic(lab.a, lab.b.ip, PORT)
        assert bool(daemons.a.events.all("path.down", since)) == (daemon is daemons.a)
    assert [probe["result"] for probe in doctor(lab.a, lab.b.ip).expect()["probes"]] == ["ok"] * 8
    client.assert_undisturbed()
    assert not server.all("down") + client.all("stalled")
    assert clear.packets() == hellos
    assert all(key not in each.process.transcript() for key in (OLD, NEW) for each in daemons)


@pytest.mark.long
def test_missing_key_and_wrong_key_are_named_at_both_ends(lab):
    write_keys(lab.a, OLD)
    a, b = start_daemons(lab)
    assert_told(a, lab.b, "this host's rdmad requires the shared key, and the peer has none")
    b.process.expect("the peer's rdmad requires the shared key", errors=True)
    reload_keys(lab.b, NEW)
    assert_told(b, lab.a, "the two daemons have no shared key in common")
    a.process.expect("no shared key in common", errors=True)


@pytest.mark.long
def test_host_without_the_key_gets_no_facts(lab):
    write_keys(lab.b, OLD)
    Daemon(lab.b)
    output = doctor(lab.a, lab.b.ip, user="root")
    assert "the peer's rdmad requires the shared key" in output.faults[0]["evidence"]
    assert not output.get("probes")
    assert_told(Daemon(lab.a), lab.b, "the peer's rdmad requires the shared key")


@pytest.mark.long
@pytest.mark.parametrize("damage, logged, told", [
    ("chmod 644", "its mode, 0644, gives other users access", "key file is open to other users"),
    ("rm", "cannot read it: No such file", "key file is missing"),
    ("truncate -s 10", "line 1 is not a key", "key file is not valid"),
])
def test_bad_key_file_fails_a_reload_and_admits_nobody_after_a_start(lab, damage, logged, told):
    for host in lab.hosts:
        write_keys(host, OLD)
    a, b = start_daemons(lab)
    lab.a.run(f"{damage} {KEY_FILE}")
    assert logged in rdmactl(lab.a, "reload", user="root", status=1).err
    check = lab.a.run(["rdmad", "--check-config"], check=False)
    assert check.status == 1 and logged in check.err
    rdmactl(lab.a, "ping", lab.b.ip)

    a.kill()
    a.start()
    a.process.expect(logged, errors=True)
    assert f"Refusing every peer: this host's {told}" in rdmactl(lab.a, "status", status=1).out
    assert_told(a, lab.b, f"this host's {told}")
    assert_told(b, lab.a, f"the peer's {told}")
    reload_keys(lab.a, OLD)
    rdmactl(lab.a, "status")
    rdmactl(lab.b, "ping", lab.a.ip)


@pytest.mark.long
def test_connection_heals_and_outlasts_a_restart_with_a_key(lab):
    for host in lab.hosts:
        write_keys(host, OLD)
    daemons = start_daemons(lab)
    client, _ = start_traffic(lab.a, lab.b)
    daemons.b.kill()
    daemons.b.start()
    client.assert_undisturbed()
    client.assert_heals_from_a_drop(lab.b)
    for address in "localhost", lab.b.ip6:
        rdmactl(lab.a, "ping", address)
