"""PID 1 of a guest: configures it, then serves the harness over virtio-serial.

A message is a four-byte length and a marshalled tuple; both ends run the same Python. Requests
are (id, name, arguments). The agent sends (kind, key, value): "result", "oserror" or "error"
under a request's id, and "output" or "exit" under a process's handle. Result 0 says it has booted.
"""

import marshal
import os
import select

import system
import systemd
from firewall import Firewall
from network import Network, gids
from processes import Processes


class Agent:
    def __init__(self) -> None:
        (port,) = os.listdir("/sys/class/virtio-ports")
        self._port = os.open(f"/dev/{port}", os.O_RDWR)
        self._inbox = bytearray()
        self._poll = select.poll()
        self._poll.register(self._port, select.POLLIN)
        self._processes = Processes(self._poll, self._send)
        self._firewall = Firewall()
        self._network = Network(int(os.environ["LAB_NUMBER"]))
        self._requests = {
            "spawn": self._processes.spawn,
            "feed": self._processes.feed,
            "close_stdin": self._processes.close_stdin,
            "signal": self._processes.signal,
            "kill_group": self._processes.kill_group,
            "read": system.read,
            "write": system.write,
            "listdir": os.listdir,
            "gids": gids,
            "nft": self._firewall.run,
            "start_systemd": systemd.start,
            "reset": self._reset,
        }

    def serve(self) -> None:
        """Returns when the harness has gone."""
        self._reset()
        self._send("result", 0, None)
        while True:
            # Requests come last, since they can reuse the number of a descriptor in this list.
            ready = [fd for fd, _ in self._poll.poll()]
            for fd in ready:
                if fd != self._port:
                    self._processes.on_ready(fd)
            if self._port in ready and not self._receive():
                return

    def _reset(self) -> None:
        # Remove the drops first, so that the peer learns of the killed processes' closes.
        self._firewall.run("flush ruleset")
        self._processes.kill_all()
        system.empty_scratch_folders()
        self._network.restore()

    def _receive(self) -> bool:
        data = os.read(self._port, 65536)
        self._inbox += data
        while len(self._inbox) >= (end := 4 + int.from_bytes(self._inbox[:4], "big")):
            self._answer(*marshal.loads(self._inbox[4:end]))
            del self._inbox[:end]
        return bool(data)

    def _answer(self, call_id: int, name: str, arguments: tuple) -> None:
        try:
            reply = ("result", call_id, self._requests[name](*arguments))
        except OSError as error:
            reply = ("oserror", call_id, (error.errno, error.strerror, error.filename))
        except Exception as error:
            reply = ("error", call_id, f"{name}: {type(error).__name__}: {error}")
        self._send(*reply)

    def _send(self, kind: str, key: int, value: object) -> None:
        body = marshal.dumps((kind, key, value))
        rest = memoryview(len(body).to_bytes(4, "big") + body)
        while rest:
            rest = rest[os.write(self._port, rest):]


if __name__ == "__main__":
    system.configure(os.environ["LAB_NAME"], int(os.environ["LAB_GUESTS"]))
    Agent().serve()
    system.write("/proc/sysrq-trigger", b"b")  # This ends QEMU, whoever is PID 1.
