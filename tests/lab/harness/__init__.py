"""Two QEMU guests with Soft-RoCE, driven from the host. docs/testing.md is the manual."""

from .clock import now, wait_until
from .errors import LabError, Timeout
from .faults import Fault
from .host import Host
from .lab import Lab
from .process import Line, Process, Result

__all__ = ["Fault", "Host", "Lab", "LabError", "Line", "Process", "Result", "Timeout", "now",
           "wait_until"]
