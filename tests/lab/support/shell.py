"""lab-shell: an application whose every library call is made by the test."""

import enum

from harness import Host, now

from .records import Record, Records
from .traffic import PORT

WAIT_MS = 5000

Option = enum.IntEnum("Option", """
    SEND_DEPTH RECV_DEPTH SEND_SGE RECV_SGE INLINE_SIZE READS SINGLE_CQ TRAFFIC_CLASS TIMEOUT_MS
    GIVE_UP_MS LINGER_MS REDIAL BACKLOG SRQ_DEPTH ACK_TIMEOUT RETRY_COUNT RNR_RETRY RNR_TIMER
    MANAGED MOVE GUARANTEE REPEAT_WRITES LOSE_RESULTS PLAIN SEND_OPS COMP_VECTOR""")


class Shell(Records):
    def __init__(self, host: Host, user: str = "app", opening: str | None = "open") -> None:
        super().__init__(host.spawn(["lab-shell"], user))
        self.host = host
        self._begun = 0.0
        if opening:
            self.do(opening)

    def begin(self, *words: object) -> float:
        """Start a command that may block. finish() takes its reply."""
        self._begun = self.process.send(" ".join(map(str, words)))
        return self._begun

    def finish(self, timeout: float = 20) -> Record:
        __tracebackhide__ = True
        return self.expect("reply", timeout, self._begun)

    def attempt(self, *words: object) -> Record:
        """Run a command that may fail: the reply has "result", and "message" if it did."""
        __tracebackhide__ = True
        self.begin(*words)
        return self.finish()

    def do(self, *words: object) -> Record:
        __tracebackhide__ = True
        reply = self.attempt(*words)
        assert reply["result"] >= 0, reply
        return reply

    def set(self, **options: int) -> None:
        for name, value in options.items():
            self.do("set", Option[name.upper()].value, value)

    def acquire(self) -> Record:
        __tracebackhide__ = True
        return self.do("acquire", WAIT_MS)

    def complete(self, count: int = 1) -> list[int]:
        """The statuses of the next completions."""
        return self.do("complete", WAIT_MS, count)["statuses"]

    def event(self, kind: str) -> Record:
        """Read events up to the next of that type."""
        __tracebackhide__ = True
        since = now()
        while not (found := self.all(kind, since)):
            self.do("event", WAIT_MS)
        return found[0]

    def accept(self) -> Record:
        """Accept the next request, and acquire its first lease."""
        self.do("request", WAIT_MS)
        self.do("accept")
        return self.acquire()

    def connect(self, server: "Shell", address: str | None = None) -> tuple[Record, Record]:
        """Connect to a shell that listens on PORT. Returns our lease and the server's."""
        self.do("connect_start", address or server.host.ip, PORT)
        theirs = server.accept()
        return self.acquire(), theirs

    def pass_message(self, receiver: "Shell", value: int = 42) -> None:
        """Check that one SEND arrives."""
        __tracebackhide__ = True
        receiver.do("receive", 1)
        self.do("memory", value)
        self.do("send", 8, 1)
        statuses = self.complete() + receiver.complete()
        assert statuses == [0, 0], statuses
        assert receiver.do("memory", 0)["value"] == value


def connect_shells(dialler: Host, acceptor: Host, **options: int) -> tuple[Shell, Shell]:
    """Two shells with the same options, each holding a lease on a connection between them."""
    client, server = Shell(dialler), Shell(acceptor)
    for shell in client, server:
        shell.set(**options)
    server.do("listen", PORT)
    client.connect(server)
    return client, server
