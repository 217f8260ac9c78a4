"""A second ordinary user, and applications that run under a wrapper."""

from harness import Host, Process
from harness.process import Result

from .records import Records
from .shell import Shell

OTHER_UID = 1001
AS_OTHER = ("setpriv", f"--reuid={OTHER_UID}", f"--regid={OTHER_UID}", "--clear-groups")


def spawn_as_other(host: Host, *command: object) -> Process:
    return host.spawn([*AS_OTHER, *command])


def rdmactl_as_other(host: Host, *arguments: object, status: int = 0) -> Result:
    result = host.run([*AS_OTHER, "rdmactl", *arguments], check=False)
    assert result.status == status, result
    return result


class OtherShell(Shell):
    """The other user's lab-shell. `wrapper` runs as root."""

    def __init__(self, host: Host, *wrapper: str, opening: str | None = "open") -> None:
        Records.__init__(self, host.spawn([*wrapper, *AS_OTHER, "lab-shell"]))
        self.host = host
        if opening:
            self.do(opening)
