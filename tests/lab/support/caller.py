"""Runs in a guest: sends raw bytes to one of its lab's daemons, and prints what comes back.

Stdin has one case a line: {"to", "send": [hex, ...], "source_port", "hang_up"}. "to" is "broker",
"control" or a guest's address. Each case gets a line {"reply": hex, "closed": bool}.
"""

import json
import socket
import sys

LINK_PORT = 918
TIMEOUT_SECONDS = 8  # The daemon waits 5 s for a greeting.
UNIX_TYPES = {"broker": socket.SOCK_SEQPACKET, "control": socket.SOCK_STREAM}


def connect(case: dict) -> socket.socket:
    if case["to"] in UNIX_TYPES:
        line = socket.socket(socket.AF_UNIX, UNIX_TYPES[case["to"]])
        line.connect(f"/run/rdmad/{case['to']}.sock")
        return line
    line = socket.socket()
    line.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    line.bind(("", case["source_port"]))
    line.connect((case["to"], LINK_PORT))
    return line


def send(line: socket.socket, case: dict) -> None:
    try:
        for packet in case["send"]:
            line.sendall(bytes.fromhex(packet))
        if case["hang_up"]:
            line.shutdown(socket.SHUT_WR)
    except TimeoutError:
        raise
    except OSError:
        pass  # The daemon closed before it had read everything.


def receive(line: socket.socket) -> dict:
    reply = b""
    while True:
        try:
            data = line.recv(65536)
        except ConnectionResetError:
            continue  # This is reported once, ahead of what the daemon sent.
        except TimeoutError:
            return {"reply": reply.hex(), "closed": False}
        if not data:
            return {"reply": reply.hex(), "closed": True}
        reply += data


def main() -> None:
    lines = []
    for case in map(json.loads, sys.stdin):
        lines.append(connect(case))
        lines[-1].settimeout(TIMEOUT_SECONDS)
        send(lines[-1], case)
    for line in lines:
        print(json.dumps(receive(line)))


if __name__ == "__main__":
    main()
