"""Runs in a guest in place of rdmad: each address that is dialled answers as a host of its own.

Like a daemon, it takes only a privileged source port. It prints a line for each hello that it gets.
"""

import json
import selectors
import socket
import struct

DAEMON_PORT = 918


def hello(boot: bytes) -> bytes:
    body = struct.pack(">B4sHHQ16s16sB4sIB", 1, b"rdmd", 1, 1, 0, boot, b"instance", 4, b"mock",
                       1, 0)
    return struct.pack(">I", len(body)) + body


def main() -> None:
    listener = socket.create_server(("", DAEMON_PORT), backlog=128)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    print(json.dumps({"type": "listening"}))
    while True:
        for key, _ in selector.select():
            if key.fileobj is listener:
                caller, (_, port) = listener.accept()
                if port < 1024:
                    caller.sendall(hello(caller.getsockname()[0].encode()))
                    selector.register(caller, selectors.EVENT_READ, port)
            elif key.fileobj.recv(65536):
                print(json.dumps({"type": "hello", "source_port": key.data}))
            else:
                selector.unregister(key.fileobj)
                key.fileobj.close()


if __name__ == "__main__":
    main()
