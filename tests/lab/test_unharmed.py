"""Working connections survive faults of the daemons, their TCP sockets and their state file."""

import signal
import time

from harness import wait_until
from support import PORT, Shell, start_traffic
from support.checker import Checkers

STATE_FILE = "/run/rdmad/ledger"


def assert_on_first_generation(checkers):
    checkers.flow()
    assert not [record for end in checkers.ends for record in end.all("down") + end.all("stalled")]


def test_shut_window_of_a_stopped_daemon_harms_nothing(lab, daemons):
    checkers = Checkers(lab)
    daemons.a.events.expect("path.up", device="rxe1")
    stopped = daemons.b.process.signal(signal.SIGSTOP)
    lab.a.spawn(["lab-many", lab.b.ip, PORT + 1, 2000], "app")
    daemons.a.events.expect("path.down", 30, stopped, device="rxe0")
    assert_on_first_generation(checkers)
    continued = daemons.b.process.signal(signal.SIGCONT)
    daemons.a.events.expect("path.up", 20, continued, device="rxe0")
    assert_on_first_generation(checkers)


def test_filtered_tcp_harms_nothing(lab, daemons):
    checkers = Checkers(lab)
    daemons.a.events.expect("path.up", device="rxe1")
    drop = lab.b._fault("tcp dport 918", "eth0")
    for daemon in daemons:
        down = daemon.events.expect("path.down", 10, drop.started, device="rxe0")
        assert down["error"]["reason"] in ("host_unreachable", "link_lost")
    assert_on_first_generation(checkers)
    daemons.a.events.expect("path.up", 10, drop.end(), device="rxe0")
    assert_on_first_generation(checkers)
    assert drop.packets() > 0


def test_server_that_drops_root_keeps_its_connection_and_its_port(lab, daemons):
    client, server = Shell(lab.a), Shell(lab.b, "root")
    server.do("listen", 700)
    server.do("setuid", lab.b.run(["id", "-u", "app"]).out.strip())
    for slot in range(2):
        for shell in client, server:
            shell.do("use", slot)
        client.do("connect_start", lab.b.ip, 700)
        server.accept()
        client.acquire()
        daemons.b.kill()
        daemons.b.start()
        wait_until(lambda: [shown["state"] for shown in daemons.b.connections()]
                   == ["ready"] * (slot + 1), 10, "the server to register again")
    for shell in client, server:
        shell.do("use", 0)
    client.pass_message(server)


def lose_state_file(daemon):
    daemon.kill()
    daemon.host.run(["rm", STATE_FILE])
    daemon.start()


def test_paused_application_keeps_its_connection_without_the_state_file(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    server.process.signal(signal.SIGSTOP)
    lose_state_file(daemons.b)
    # The file that the second start finds has a record, and still lacks the connection.
    daemons.b.ask("drain", "rxe1")
    daemons.b.kill()
    daemons.b.start()
    time.sleep(3.5)  # The length of the pause. The peer asks after its connection every 2 s.
    continued = server.process.signal(signal.SIGCONT)
    daemons.b.events.expect("connection.restored", since=continued)
    client.assert_undisturbed()


def test_death_is_reported_without_the_state_file(lab, daemons):
    client, server = start_traffic(lab.a, lab.b)
    server.process.signal(signal.SIGSTOP)
    lose_state_file(daemons.b)
    daemons.b.process.expect("waiting for 1 running clients", errors=True)
    killed = server.process.signal(signal.SIGKILL)
    assert client.expect("closed", 10, killed)["cause"] == "peer_gone"
