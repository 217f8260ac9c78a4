"""A pair of lab-keys programs."""

from harness import Host, Lab
from support import PORT, Records
from support.records import Record


class Keys(Records):
    def __init__(self, host: Host, wrapper, *arguments) -> None:
        super().__init__(host.spawn([*wrapper, "lab-keys", *arguments], "root"))

    def ask(self, line: str, answer: str, timeout: float = 20) -> Record:
        return self.expect(answer, timeout, since=self.process.send(line))

    def register(self, count: int, stride: int) -> list[int]:
        began = self.process.mark()
        self.ask(f"register {count} {stride}", "registered", 120)
        return [record["key"] for record in self.all("key", began)]

    def write(self, target: "Keys", keys: list[int]) -> int:
        """Checks that a WRITE with each key arrives, and returns how many ms they took."""
        written = self.ask("write " + " ".join(map(str, keys)), "written")
        assert written["status"] == 0
        assert target.ask("sum", "sum")["sum"] == sum(range(len(keys) + 1))
        return written["ms"]


def start_keys(lab: Lab, wrappers=((), ()), port: int = PORT) -> tuple[Keys, Keys]:
    """The dialler and the acceptor. They run as root, which has no memlock limit."""
    acceptor = Keys(lab.b, wrappers[1], "--listen", port)
    acceptor.expect("listening", 20)
    dialler = Keys(lab.a, wrappers[0], lab.b.ip, port)
    for end in dialler, acceptor:
        end.expect("ready", 20)
    return dialler, acceptor
