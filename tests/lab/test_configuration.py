"""The configuration's effect on running daemons. tests/service has its syntax."""

import signal

import pytest

from harness import wait_until
from support import (PORT, Daemon, Records, Shell, Traffic, cell, rdmactl, start_server,
                     start_traffic)

FILE = "/etc/rdmad/rdmad.conf"
PLAIN = 24


def configure(host, text, status=0):
    host.write(FILE, text)
    return rdmactl(host, "reload", user="root", status=status)


def test_reload_changes_new_connections_and_harms_no_open_one(lab, daemons):
    first, _ = start_traffic(lab.a, lab.b)
    marked = lab.b.count("udp dport 4791 ip dscp 26")

    refusal = configure(lab.a, "[connections]\r\ntraffic_class = 104\r\nhandshak = direct\r\n", 1)
    assert f'{FILE}:3: there is no key "handshak"; did you mean handshake?' in refusal.err
    Traffic(lab.a, lab.b.ip, PORT)
    assert marked.packets() == 0

    reply = configure(lab.a, "[connections]\ntraffic_class = 104\nhandshake = direct\n")
    assert "[connections] handshake" in reply.out
    daemons.a.events.expect("path.handshake", handshake="direct")
    Traffic(lab.a, lab.b.ip, PORT)
    assert marked.packets() > 0
    configure(lab.a, "[connections]\nhandshake = cm\n")
    daemons.a.events.expect("path.handshake", handshake="cm")
    Traffic(lab.a, lab.b.ip, PORT)
    assert [shown["handshake"] for shown in daemons.a.connections()] == ["direct"] * 3 + ["cm"]
    first.assert_undisturbed()


def test_devices_are_left_out_unless_they_carry_connections(lab):
    lab.a.write(FILE, "[devices]\nexclude = rxe0\n")
    daemon, _ = Daemon(lab.a), Daemon(lab.b)
    assert "left out by the configuration" in rdmactl(lab.a, "devices").out
    start_server(lab.b)
    client = Traffic(lab.a, "host-b", PORT)
    assert daemon.connection()["device"] == "rxe1"

    assert "rxe1:1, which carries connections" in configure(lab.a, "[devices]\nuse = rxe0", 1).err
    configure(lab.a, "[devices]\nuse = rxe*")
    assert cell(rdmactl(lab.a, "devices").out, "INTERFACE", "rxe0") == "eth0"
    client.assert_undisturbed()


def assert_rxe0_cannot_be_left_out(host):
    assert "rxe0:1, which carries connections" in configure(host, "[devices]\nexclude=rxe0", 1).err
    host.write(FILE, "")


def test_device_is_kept_for_plain_connections_and_requests(lab):
    daemon, shell = Daemon(lab.a), Shell(lab.a)
    shell.do("set", PLAIN, 1)
    shell.do("listen", PORT)
    configure(lab.a, "[devices]\nexclude = rxe0")  # A listener alone keeps no device in use.
    configure(lab.a, "")
    Records(lab.b.spawn(["lab-cm-peer", "connect", lab.a.ip, PORT, "text"], user="app"))
    shell.do("request", 5000)
    assert_rxe0_cannot_be_left_out(lab.a)
    shell.do("accept")
    shell.acquire()
    assert_rxe0_cannot_be_left_out(lab.a)
    configure(lab.a, "[devices]\nexclude = rxe1")
    assert daemon.connection()["state"] == "ready"


def test_device_is_kept_for_a_library_that_has_not_registered_again(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    client.process.signal(signal.SIGSTOP)
    daemons.a.kill()
    daemons.a.start()
    assert_rxe0_cannot_be_left_out(lab.a)
    client.process.signal(signal.SIGCONT)
    wait_until(lambda: daemons.a.connection()["state"] == "ready", 5, "the library to return")
    client.assert_undisturbed()


@pytest.mark.parametrize("device", ["rxe0", "rxe1"])
def test_preferred_device_is_chosen(lab, device):
    lab.a.write("/tmp/own.conf", f"[devices]\nprefer = {device}\n")
    daemon, _ = Daemon(lab.a, "--config", "/tmp/own.conf"), Daemon(lab.b)
    start_server(lab.b)
    Traffic(lab.a, "host-b", PORT)
    assert daemon.connection()["device"] == device


def test_allow_list_and_admin_group_follow_sighup(lab, daemons):
    def hang_up(text):
        lab.b.write(FILE, text)
        since = daemons.b.process.signal(signal.SIGHUP)
        daemons.b.process.expect("reloaded the configuration", since=since, errors=True)

    Shell(lab.b, user="root").do("listen", PORT)
    assert "only root and the admin group" in rdmactl(lab.b, "reload", status=1).err
    hang_up("[access]\nallow = 192.0.2.128/25\n")
    assert daemons.a.ask("ping", lab.b.ip)["failure"]["reason"] == "not_allowed"
    assert not daemons.b.ask("status", user="app")["listeners"]

    hang_up("[access]\nallow = 192.0.2.0/25, 198.51.100.1 2001:db8::/32\nadmin_group = app\n")
    assert daemons.a.ask("ping", lab.b.ip)["failure"] is None
    assert daemons.b.ask("status", user="app")["listeners"][0]["uid"] == 0
    rdmactl(lab.b, "reload")


def test_reload_that_cannot_read_holds_up_nothing_else(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    lab.a.run(["mkfifo", FILE])
    reload = lab.a.spawn(["rdmactl", "reload"])
    wait_until(lambda: len(lab.a.listdir(f"/proc/{daemons.a.process.pid}/task")) == 2, 10,
               "the daemon to start reading")
    rdmactl(lab.a, "reconnect", "--all")
    client.heals(reload.started, timeout=8)
    assert reload.running
    lab.a.write(FILE, "[heartbeat]\nmissed = 8\n")
    assert reload.wait() == 0
    reload.expect(r"\[heartbeat\] missed")
