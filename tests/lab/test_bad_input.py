"""Bad input on each of the daemon's sockets, beside a connection that must not notice."""

import json
import random
import struct
from pathlib import Path

import pytest

from harness import wait_until
from support import PORT, Traffic, open_files, start_traffic

CALLER = (Path(__file__).parent / "support/caller.py").read_text()
GARBAGE = b"\xff" + random.Random(1).randbytes(999)

# The wire's numbers are fixed, so they are spelt out here and not taken from the source.
BROKER_WELCOME, BROKER_BYE, PEER_BYE = 64, 65, 2
NOT_ALLOWED, INCOMPATIBLE, PROTOCOL = 28, 29, 30


def call(host, to, inputs, user="app", hang_up=True, first_port=0):
    """Send each input on a connection of its own, all at once. Each must end up closed."""
    cases = [{"to": to, "send": [piece.hex() for piece in pieces], "hang_up": hang_up,
              "source_port": first_port and first_port + n} for n, pieces in enumerate(inputs)]
    output = host.python(CALLER, user, input="\n".join(map(json.dumps, cases))).out
    results = [json.loads(line) for line in output.splitlines()]
    assert [result["closed"] for result in results] == [True] * len(inputs)
    return [bytes.fromhex(result["reply"]) for result in results]


def bye_reason(reply):
    """The type and reason of the BYE that a reply ends with."""
    return struct.unpack(">BH11x", reply[-14:])


def broker_hello(version=1):
    return struct.pack(">B4sHHQQ", 1, b"rdmc", version, version, 0, 1)


def packet(*messages):
    return b"".join(struct.pack(">H", len(message)) + message for message in messages)


def frame(message):
    return struct.pack(">I", len(message)) + message


def peer_hello(version=1):
    return frame(struct.pack(">B4sHHQ16s16sB4sIB", 1, b"rdmd", version, version, 0, b"boot",
                             b"instance", 4, b"mock", 1, 0))


@pytest.fixture(scope="module")
def traffic(booted_lab, shared_daemons):
    pair = start_traffic(booted_lab.a, booted_lab.b)
    shared_daemons.a.ask("ping", "host-b")  # Every path now has its peer socket.
    return pair


@pytest.fixture(scope="module", autouse=True)
def silent_callers(booted_lab, shared_daemons, traffic):
    """Opens sockets that time out during the other tests. Also gives the daemon's fds before."""
    host = booted_lab.b
    before = open_files(host, shared_daemons.b.process)
    callers = host.spawn(["python3", "-ISuc", CALLER])
    callers.send(json.dumps({"to": "broker", "send": [], "hang_up": False}))
    callers.send(json.dumps({"to": host.ip, "send": [peer_hello()[:20].hex()], "hang_up": False,
                             "source_port": 600}))
    callers.close_stdin()
    return callers, before


@pytest.fixture(autouse=True)
def bystander(daemons, traffic):
    client, server = traffic
    yield
    client.assert_undisturbed()
    assert not server.all("failed") + server.all("down") + client.all("stalled")
    assert not daemons.b.events.all("path.down")


def test_broker_socket_refuses_bad_messages(lab):
    hello = broker_hello()
    messages = [[GARBAGE], [hello[:-1]], [hello[:1]], [b""], [b"\x02"], [hello, hello],
                [hello, GARBAGE], [hello, b"\x05" + GARBAGE[:30]]]
    malformed = [*([packet(*case)] for case in messages), [GARBAGE], [packet(hello)[:-1]],
                 [packet(hello) + b"\0"], [packet(hello) + bytes(100000)]]
    *replies, version, good = call(lab.b, "broker",
                                   [*malformed, [packet(broker_hello(99))], [packet(hello)]])
    assert [bye_reason(reply) for reply in replies] == [(BROKER_BYE, PROTOCOL)] * len(malformed)
    assert bye_reason(version) == (BROKER_BYE, INCOMPATIBLE)
    assert good[2] == BROKER_WELCOME


def test_control_socket_refuses_bad_requests(lab):
    requests = {
        GARBAGE.replace(b"\n", b"") + b"\n": "bad_json",
        b'{"command": "sta': "bad_json",
        b'{"command": "\xc3\x28"}\n': "bad_json",
        b"[" * 2000 + b"\n": "bad_json",
        b'{"command": "' + b"x" * 100000: "too_long",
        b"[]\n": "bad_request",
        b'{"command": 1}\n': "bad_request",
        b'{"command": "show", "id": "a\\u0000"}\n': "bad_request",
        b'{"command": "ping", "host": "host-a", "timeout_ms": -1}\n': "bad_request",
        b'{"command": "from_a_later_version"}\n': "unknown_command",
    }
    *replies, both = call(lab.b, "control", [*([request] for request in requests),
                                             [b'nonsense\n{"command": "status"}\n']])
    assert [json.loads(reply)["error"]["code"] for reply in replies] == list(requests.values())
    assert [json.loads(line)["ok"] for line in both.splitlines()] == [False, True]


def test_tcp_port_refuses_bad_messages(lab):
    hello = peer_hello()
    malformed = [[GARBAGE], [frame(GARBAGE)], [frame(b"")], [frame(hello[4:-3])],
                 [frame(bytes(16385))], [hello, hello], [hello, frame(GARBAGE)]]
    *replies, version, _ = call(lab.a, lab.b.ip, [*malformed, [peer_hello(99)], [hello[:20]]],
                                user="root", first_port=600)
    assert [bye_reason(reply) for reply in replies] == [(PEER_BYE, PROTOCOL)] * len(malformed)
    assert bye_reason(version) == (PEER_BYE, INCOMPATIBLE)


def test_tcp_port_says_why_it_closes_with_input_unread(lab):
    """Many times over, because only a BYE that closely follows the hello is at risk."""
    for first_port in 520, 535, 550, 565:
        replies = call(lab.a, lab.b.ip, [[frame(bytes(16385))]] * 15, user="root",
                       first_port=first_port)
        assert {bye_reason(reply) for reply in replies} == {(PEER_BYE, PROTOCOL)}


def test_tcp_port_tells_an_unprivileged_caller_nothing_but_no(lab):
    replies = call(lab.a, lab.b.ip, [[], [peer_hello()], [GARBAGE], [peer_hello(99)],
                                     [peer_hello()[:20]], [frame(bytes(16385))]])
    assert {(len(reply), bye_reason(reply)) for reply in replies} == {(18, (PEER_BYE, NOT_ALLOWED))}


def test_cm_port_rejects_another_program(lab):
    for address in lab.b.ip, lab.b.ip6:
        result = lab.a.run(["rping", "-c", "-a", address, "-p", 918, "-C", 1], "app", check=False)
        # Reason 28 is the listener's own refusal; with no listener it would be 8.
        assert result.status != 0 and "RDMA_CM_EVENT_REJECTED, error 28" in result.err


def test_silent_callers_are_dropped_and_the_daemon_still_serves(lab, daemons, silent_callers):
    callers, before = silent_callers
    assert callers.wait(20) == 0
    assert [json.loads(line.text)["closed"] for line in callers.lines] == [True, True]
    wait_until(lambda: open_files(lab.b, daemons.b.process) <= before, 5, "fds to close")
    Traffic(lab.a, lab.b.ip, PORT)
