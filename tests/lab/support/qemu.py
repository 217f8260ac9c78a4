"""QEMU inside a guest: a machine that has only memory, which is a file."""

import json
from typing import Any

from harness import Host, wait_until

from .adopted import RUN


class Qemu:
    """It runs as root, since a migration locks all of the machine's memory."""

    def __init__(self, host: Host, memory_file: str, mib: int, *options: str) -> None:
        self.process = host.spawn([
            *RUN, "qemu-system-x86_64", "-nodefaults", "-display", "none", "-qmp", "stdio",
            "-object", f"memory-backend-file,id=ram,size={mib}M,mem-path={memory_file},share=on",
            "-machine", "none,memory-backend=ram", *options])
        self.process.expect("QMP", 60)
        self.ask("qmp_capabilities")

    def ask(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        sent = self.process.send(json.dumps({"execute": command, "arguments": arguments or {}}))
        reply = json.loads(self.process.expect('^{"(return|error)"', 60, sent).text)
        assert "return" in reply, reply
        return reply["return"]

    def await_migration(self, wanted: str) -> None:
        def has_arrived() -> bool:
            status = self.ask("query-migrate").get("status")
            assert status != "failed", self.process.transcript(10)
            return status == wanted

        wait_until(has_arrived, 180, f"the migration's status to be {wanted}")

    def quit(self) -> None:
        self.process.send(json.dumps({"execute": "quit"}))
        assert self.process.wait(60) == 0, self.process.transcript(10)
