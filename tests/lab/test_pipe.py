"""rdmactl pipe copies data through faults, and never reports a failed copy as complete."""

import json
import signal

from harness import wait_until
from support import PORT, rdmactl

SIZE = 6_000_001


def listen(daemon, redirection, port=PORT):
    process = daemon.host.spawn(f"exec rdmactl pipe --json --listen {port} {redirection}", "app")
    wait_until(lambda: any(shown["port"] == port for shown in daemon.ask("status")["listeners"]),
               10, "the listener")
    return process


def checksum(host, path):
    return host.run(["md5sum", path]).out.split()[0]


def test_copy_survives_cuts_and_a_slow_reader_holds_the_sender_back(lab, daemons):
    lab.a.run(f"head -c {SIZE} /dev/urandom > /tmp/sent")
    receiver = listen(daemons.b, "> /tmp/received")
    sender = lab.a.spawn(f"exec rdmactl pipe --json {lab.b.ip} {PORT} < /tmp/sent", "app")
    daemons.a.events.expect("connection.up")
    receiver.signal(signal.SIGSTOP)

    def position():
        return int(lab.a.read(f"/proc/{sender.pid}/fdinfo/0").split()[1])

    held = wait_until(position, 5, "the sender to read")
    cut = lab.a.drop_all("eth0")
    daemons.a.events.expect("path.down", device="rxe0")
    assert position() <= held + 2**20 < SIZE
    receiver.signal(signal.SIGCONT)
    assert sender.wait(60) == receiver.wait() == 0 and cut.packets() > 0
    assert checksum(lab.a, "/tmp/sent") == checksum(lab.b, "/tmp/received")
    for end in sender, receiver:
        summary = json.loads(end.result().err)
        assert summary["complete"] and summary["bytes"] == SIZE and summary["recoveries"] >= 1
        assert summary["checked"]


def test_neither_end_claims_a_damaged_copy(lab, daemons):
    """One byte changes in the stopped receiver's buffer, as if the device had stored it wrongly."""
    receiver = listen(daemons.b, "")
    sender = lab.a.spawn(["rdmactl", "pipe", "--json", lab.b.ip, PORT], "app")
    sender.send("first")
    receiver.expect("first")
    receiver.signal(signal.SIGSTOP)
    wait_until(lambda: "(stopped)" in lab.b.read(f"/proc/{receiver.pid}/status"), 5, "the stop")
    sender.send("pay 100 to the bearer")
    wait_until(lambda: lab.b.python(f"""
        memory = open("/proc/{receiver.pid}/mem", "r+b", buffering=0)
        for line in open("/proc/{receiver.pid}/maps"):
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if " rw-p " in line:
                memory.seek(start)
                if (offset := memory.read(end - start).find(b"pay 100 to the bearer")) >= 0:
                    memory.seek(start + offset)
                    print(memory.write(b"pay 9"))
        """).out, 10, "the line to arrive")
    receiver.signal(signal.SIGCONT)
    receiver.expect("pay 900 to the bearer")
    sender.close_stdin()
    assert (sender.wait(), receiver.wait()) == (1, 1)
    for end in sender, receiver:
        message, summary = end.result().err.splitlines()
        assert "found damaged" in message and not json.loads(summary)["complete"]


def test_small_inputs_and_a_terminal(lab, daemons):
    for port, text in enumerate(["", "one line\n"], PORT):
        receiver = listen(daemons.b, "", port)
        result = lab.a.run(["rdmactl", "pipe", lab.b.ip, port], "app", input=text)
        assert receiver.wait() == 0 and receiver.result().out == text and not result.err
    listen(daemons.b, "> /dev/null", PORT + 2)
    screen = lab.a.run(["script", "-qec", f"(echo; sleep 0.7) | rdmactl pipe host-b {PORT + 2}",
                        "/dev/null"]).out
    assert "MB/s\r" in screen and "1 bytes in" in screen


def test_neither_end_claims_a_copy_that_broke_off(lab, daemons):
    receiver = listen(daemons.b, "> /dev/full")
    result = lab.a.run(["rdmactl", "pipe", lab.b.ip, PORT], "app", check=False, input="data")
    assert (result.status, receiver.wait()) == (1, 1)
    assert "broke off" in result.err and "No space left" in receiver.result().err

    receiver = listen(daemons.b, "", PORT + 1)
    sender = lab.a.spawn(["rdmactl", "pipe", lab.b.ip, PORT + 1], "app")
    sender.send("the first half")
    receiver.expect("the first half")
    sender.signal(signal.SIGKILL)
    assert receiver.wait() == 1 and "application exited" in receiver.result().err


def test_wrong_usage_and_refusals_are_named(lab, daemons):
    for arguments in [], ["host-b"], ["host-b", "port"], ["--listen", 1, "host-b"], ["-l", 70000]:
        assert rdmactl(lab.a, "pipe", *arguments, status=2).err
    for closed in f"host-b {PORT} <&-", f"--listen {PORT} >&-":
        assert "is closed" in lab.a.run(f"rdmactl pipe {closed}", "app", check=False).err
    assert "no application listens" in rdmactl(lab.a, "pipe", "host-b", PORT, status=1).err
    lab.b.spawn(["rdmac-echo", "--listen", PORT], "app").expect("listening")
    assert "managed and the other raw" in rdmactl(lab.a, "pipe", "host-b", PORT, status=1).err
