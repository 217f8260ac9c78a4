"""lab-shell with a managed connection."""

from harness import Host, wait_until

from .records import Record
from .shell import WAIT_MS, Shell
from .traffic import PORT

SUCCESS = [0, 0]


class ManagedShell(Shell):
    def __init__(self, host: Host, prefers: str = "", **options: int) -> None:
        super().__init__(host)
        self.set(managed=1, **options)
        self.do("prefer", prefers)
        self.memory = self.do("register")

    def serve(self) -> None:
        """Accept the next request. It listens already."""
        self.do("request", 2 * WAIT_MS)
        self.do("accept")

    def dial(self, server: "ManagedShell", port: int = PORT) -> None:
        """Connect to the first rail's address."""
        server.do("listen", port)
        self.do("connect_start", server.host.ip, port)
        server.serve()
        self.event("up")

    def info(self) -> Record:
        return self.do("conn_info")

    def comes_to(self, device: str) -> None:
        wait_until(lambda: self.info()["device"] == device, 20, f"a QP on {device}")

    def outcomes(self, count: int = 1) -> list[list[int]]:
        """The status and vendor_err of the next completions."""
        return self.do("outcomes", WAIT_MS, count)["outcomes"]

    def post_write(self, target: "ManagedShell") -> Record:
        return self.attempt("post", target.memory["address"], target.memory["key"])

    def write_arrives(self, target: "ManagedShell", value: int = 42) -> None:
        __tracebackhide__ = True
        self.do("word", value)
        assert self.post_write(target)["result"] == 0
        assert self.outcomes() == [SUCCESS]
        assert target.do("word", 0)["value"] == value


def connect_managed(dialler: Host, acceptor: Host, prefers: tuple[str, str] = ("", ""),
                    port: int = PORT, **options: int) -> tuple[ManagedShell, ManagedShell]:
    client = ManagedShell(dialler, prefers[0], **options)
    server = ManagedShell(acceptor, prefers[1], **options)
    client.dial(server, port)
    return client, server
