"""The switches between more than two guests, one for each network.

Each guest's interface is a datagram socket pair with this thread, which forwards a frame by the
last byte of its destination. Frames wait for a guest that is slow, so none is lost under load. A
guest that takes none (it is off, or has the link down) loses those beyond its queue.
"""

import select
import socket
import threading
from collections import deque

from .cables import socket_pair

FRAME_BYTES = 1 << 14
QUEUE_FRAMES = 4096
BATCH_FRAMES = 64
CLOSE_CHECK_SECONDS = 0.25


class Switches:
    def __init__(self, count: int, guests: int) -> None:
        self._pairs = [[socket_pair() for _ in range(guests)] for _ in range(count)]
        switches = [[ours for ours, _ in pairs] for pairs in self._pairs]
        self._switch_of = {port: ports for ports in switches for port in ports}
        self._queues: dict[socket.socket, deque[bytes]] = {p: deque() for p in self._switch_of}
        self._closing = False
        self._forwarder = threading.Thread(target=self._forward, daemon=True)
        self._forwarder.start()

    def plugs(self, side: int) -> list[int]:
        """The file descriptors for that guest, counted from 0."""
        return [pairs[side][1].fileno() for pairs in self._pairs]

    def close(self) -> None:
        self._closing = True
        self._forwarder.join()
        for pairs in self._pairs:
            for ours, theirs in pairs:
                ours.close()
                theirs.close()

    def _forward(self) -> None:
        while not self._closing:
            waiting = [port for port, queue in self._queues.items() if queue]
            for port in select.select(list(self._queues), waiting, [], CLOSE_CHECK_SECONDS)[0]:
                self._take(port)
            for port, queue in self._queues.items():
                try:
                    while queue:
                        port.send(queue[0])
                        queue.popleft()
                except BlockingIOError:
                    pass

    def _take(self, port: socket.socket) -> None:
        ports = self._switch_of[port]
        for _ in range(BATCH_FRAMES):
            try:
                frame = port.recv(FRAME_BYTES)
            except BlockingIOError:
                return
            multicast, number = frame[0] & 1, frame[5]
            for other in ports if multicast else ports[number - 1:number]:
                if other is not port and len(self._queues[other]) < QUEUE_FRAMES:
                    self._queues[other].append(frame)
