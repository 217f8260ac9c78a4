"""Our daemons and programs, as the lab's tests drive them. docs/testing.md is the manual."""

from .cli import cell, rdmactl
from .daemon import Daemon, Daemons, start_daemons
from .many import start_many
from .outage import Outage
from .records import Record, Records
from .rping import start_rping
from .shell import Option, Shell, connect_shells
from .statuses import FLUSHED, REMOTE_ACCESS, RETRY_EXC
from .traffic import PORT, Traffic, start_both_ways, start_server, start_traffic
from .usage import METERED, open_files, usage

__all__ = ["Daemon", "Daemons", "FLUSHED", "METERED", "Option", "Outage", "PORT", "REMOTE_ACCESS",
           "RETRY_EXC", "Record", "Records", "Shell", "Traffic", "cell", "connect_shells",
           "open_files", "rdmactl", "start_both_ways", "start_many", "start_daemons",
           "start_rping", "start_server", "start_traffic", "usage"]
