"""lab-many: many connections on one completion group."""

from typing import Sequence

from harness import Lab

from .records import Records
from .traffic import PORT


def start_many(lab: Lab, count: int, wrapper: Sequence[str] = ()) -> tuple[Records, Records]:
    """From a to b. Returns the client and the server, without waiting for the connections."""
    server = Records(lab.b.spawn([*wrapper, "lab-many", "--listen", PORT], user="app"))
    server.expect("listening")
    return Records(lab.a.spawn([*wrapper, "lab-many", lab.b.ip, PORT, count], user="app")), server
