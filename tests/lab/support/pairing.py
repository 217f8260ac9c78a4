"""The programs that make one managed connection with programs/pairing.c."""

from typing import Sequence

from harness import Lab

from .records import Records
from .traffic import PORT


def start_pair(lab: Lab, program: str, port: int = PORT,
               wrapper: Sequence[str] = ()) -> tuple[Records, Records]:
    """The dialler on host-a and the acceptor on host-b, once both are up."""
    server = Records(lab.b.spawn([*wrapper, program, "--listen", port], "app"))
    server.expect("listening", 20)
    client = Records(lab.a.spawn([*wrapper, program, lab.b.ip, port], "app"))
    for end in client, server:
        end.expect("up", 20)
    return client, server
