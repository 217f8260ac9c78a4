"""An Open MPI job with a rank on each guest, over libfabric's verbs provider."""

from typing import Sequence

from harness import Lab, Process
from harness.programs import OPEN_MPI, Programs

# Short queues keep rxm quick to start in an emulated guest.
SMALL_RXM = "FI_UNIVERSE_SIZE=4 FI_OFI_RXM_MSG_RX_SIZE=16 FI_OFI_RXM_MSG_TX_SIZE=16"

SETTINGS = {
    "pml": "cm",
    "mtl": "ofi",
    "btl": "self",
    "mtl_ofi_provider_include": "verbs;ofi_rxm",
    "mpi_yield_when_idle": "1",
    "oob_tcp_if_include": "eth2",
    "plm_rsh_agent": "/tmp/rsh",
    "plm_rsh_no_tree_spawn": "1",
    "mca_base_component_show_load_errors": "0",
}

# The guests have no sshd, so this prints the remote command, and the test runs it.
RSH = """#!/bin/sh
shift
echo "remote command: $*"
"""


def add_open_mpi(lab: Lab) -> None:
    """It stays until the guests reboot. Files that the host has installed are kept."""
    archive = Programs(packages=OPEN_MPI).archive()
    for host in lab.hosts:
        if "NPopenmpi" not in host.listdir("/usr/bin"):
            host.write("/tmp/mpi.tar", archive)
            host.run("tar -xf /tmp/mpi.tar -C / --skip-old-files --no-same-owner", timeout=120)


def mpirun(lab: Lab, command: Sequence[str]) -> tuple[Process, Process]:
    """Returns mpirun, and its daemon on host-b. They run as root, to lock rxm's buffers."""
    add_open_mpi(lab)
    for host in lab.hosts:
        host.write("/tmp/rsh", RSH)
        host.run("chmod 755 /tmp/rsh")
    words = ["mpirun.openmpi", "--allow-run-as-root", "--leave-session-attached",
             "--host", "host-a,host-b"]
    for name, value in SETTINGS.items():
        words += "--mca", name, value
    for variable in *SMALL_RXM.split(), "FI_VERBS_IFACE=eth0":
        words += "-x", variable
    job = lab.a.spawn([*words, *command])
    return job, lab.b.spawn(job.expect("^remote command: ", 60).text.split(": ", 1)[1])
