"""The event stream, from rdmactl and straight from the control socket."""

import datetime
import signal

from support import Records, start_traffic

KEYS = {"instance", "seq", "time", "connection", "generation", "type"}

SUBSCRIBER = """
import socket
control = socket.socket(socket.AF_UNIX)
control.connect("/run/rdmad/control.sock")
control.sendall(b'{"command": "events", "snapshot": true}\\n')
for line in control.makefile():
    print(line, end="")
"""


def test_socket_gives_a_snapshot_and_then_what_rdmactl_gives(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b)
    id = client.first["id"]
    direct = Records(lab.a.spawn(["python3", "-ISuc", SUBSCRIBER], user="app"))
    text = lab.a.spawn(["rdmactl", "events", "--snapshot"], user="app")
    snapshot = direct.expect("snapshot")
    assert [(c["id"], c["state"]) for c in snapshot["connections"]] == [(id, "ready")]
    text.expect(f"{id[:8]} .*generation 1: ready")

    fault = lab.b.drop_rdma()
    direct.expect("connection.down", connection=id, generation=1)
    client.heals(fault.end())
    client.process.signal(signal.SIGKILL)
    for stream in direct, daemons.a.events:
        stream.expect("connection.closed", connection=id, generation=2)
    text.expect(r"^\d\d:\d\d:\d\d\.\d{3} +connection.down .*status 12")

    events = direct.all(lambda kind: kind != "snapshot")
    events = events[:[event["type"] for event in events].index("connection.closed") + 1]
    assert {"path.down", "path.up", "connection.up"} <= {event["type"] for event in events}
    for seq, event in enumerate(events, snapshot["seq"] + 1):
        assert event.keys() >= KEYS and (event["seq"], event["instance"]) == (
            seq, snapshot["instance"])
        assert datetime.datetime.fromisoformat(event["time"]).tzinfo
        assert daemons.a.events.all(event["type"], seq=seq) == [event]
