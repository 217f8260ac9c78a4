"""Our daemons and programs, as the lab's tests drive them. docs/testing.md is the manual."""

from .daemon import Daemon, Daemons, start_daemons
from .records import Record, Records
from .rping import start_rping
from .shell import Option, Shell, connect_shells
from .traffic import PORT, Traffic, start_server, start_traffic
from .usage import usage

FLUSHED, REMOTE_ACCESS, RETRY_EXC = 5, 10, 12  # Completion statuses.

__all__ = ["Daemon", "Daemons", "FLUSHED", "Option", "PORT", "REMOTE_ACCESS", "RETRY_EXC", "Record",
           "Records", "Shell", "Traffic", "connect_shells", "start_daemons", "start_rping",
           "start_server", "start_traffic", "usage"]
