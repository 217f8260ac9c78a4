"""Installing from source as the README says, and the recipe for containers."""

import re

import pytest

from harness import wait_until
from support import PORT, Daemon, Records, rdmactl, start_server
from support.building import TOP

pytestmark = pytest.mark.long

# As a container runtime would: a new /run with only the broker's socket, and an /etc/hosts.
CONTAINER = """
    set -e; socket=/run/rdmad/broker.sock
    mkdir /tmp/run; mount -t tmpfs tmpfs /tmp/run; mkdir /tmp/run/rdmad
    touch /tmp$socket; mount --bind $socket /tmp$socket; mount -n --move /tmp/run /run
    mount --bind /tmp/own-hosts /etc/hosts
    exec setpriv --reuid=app --regid=app --clear-groups "$@"
    """


def install_as_the_readme_says(host):
    """The lab has already done what the lines with meson do."""
    section = (TOP / "README.md").read_text().split("## Install")[1]
    lines = re.search(r"```sh\n(.*?)```", section, re.S)[1].splitlines()
    host.start_systemd()
    for line in lines:
        if "meson" not in line:
            host.run(line.replace("sudo ", ""), timeout=120)


def test_readme_leads_to_a_service_that_containers_can_use(lab):
    install_as_the_readme_says(lab.a)
    assert lab.a.run("systemctl is-active rdmad".split()).out == "active\n"
    Daemon(lab.b)
    start_server(lab.b)
    rdmactl(lab.a, "ping", lab.b.ip)

    lab.a.write("/tmp/own-hosts", f"{lab.b.ip} service\n")
    shell = Records(lab.a.spawn(["unshare", "--mount", "--pid", "--fork", "--mount-proc",
                                 "sh", "-c", CONTAINER, "sh", "lab-shell"]))
    for command in "open", f"connect service {PORT}":
        assert shell.expect("reply", 20, shell.process.send(command))["result"] == 0
    lab.a.run("systemctl restart rdmad".split(), timeout=60)
    wait_until(lambda: " ready " in lab.a.run(["rdmactl", "status"]).out, 20, "the connection")
