"""The cables between the guests.

Each is a datagram socket pair with one QEMU at either end. That loses nothing under load, but a
guest that stops taking frames (it is off, booting, or has the link down) would block the sender
for good. So the harness keeps both ends too, and throws away frames that nobody collects.
"""

import socket
import threading

STALE_SECONDS = 0.25
PEEK_BYTES = 128
BUFFER_BYTES = 1 << 20  # The kernel caps this at net.core.wmem_max.


def socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair(type=socket.SOCK_DGRAM)
    for end in pair:
        end.setblocking(False)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
    return pair


class Cables:
    def __init__(self, count: int) -> None:
        self._pairs = [socket_pair() for _ in range(count)]
        self._ends = [end for pair in self._pairs for end in pair]
        self._closing = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, daemon=True)
        self._sweeper.start()

    def plugs(self, side: int) -> list[int]:
        """The file descriptors for guest 0 or 1."""
        return [pair[side].fileno() for pair in self._pairs]

    def close(self) -> None:
        self._closing.set()
        self._sweeper.join()
        for end in self._ends:
            end.close()

    def _sweep(self) -> None:
        oldest: dict[socket.socket, bytes] = {}
        while not self._closing.wait(STALE_SECONDS):
            for end in self._ends:
                frame = _receive(end, socket.MSG_PEEK)
                if frame and frame == oldest.get(end):
                    while _receive(end):
                        pass
                    frame = b""
                oldest[end] = frame


def _receive(end: socket.socket, flags: int = 0) -> bytes:
    try:
        return end.recv(PEEK_BYTES, flags)
    except BlockingIOError:
        return b""
