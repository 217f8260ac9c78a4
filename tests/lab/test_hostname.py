"""Reboots of a host whose name changes. tests/sim/test_reboot.c has the variants."""

import uuid

import pytest

from harness import wait_until
from support import Daemon, start_traffic

HOSTNAME = "/proc/sys/kernel/hostname"
WITH_NEW_BOOT_ID = ("unshare", "--mount", "sh", "-c",
                    'mount --bind /tmp/boot_id /proc/sys/kernel/random/boot_id && exec "$0"')


@pytest.fixture
def early_daemon(lab):
    """Host b's daemon, started before the host has its name."""
    lab.b.write(HOSTNAME, "localhost")
    try:
        yield Daemon(lab.b)
    finally:
        lab.b.write(HOSTNAME, lab.b.name)


def test_reboot_is_recognised_under_another_name(lab, early_daemon):
    Daemon(lab.a)
    client, server = start_traffic(lab.a, lab.b)
    early_daemon.kill()
    server.process.kill_group()
    lab.b.write(HOSTNAME, lab.b.name)
    lab.b.write("/tmp/boot_id", f"{uuid.uuid4()}\n")
    Daemon(lab.b, wrapper=WITH_NEW_BOOT_ID)
    assert client.expect("closed", timeout=10)["reason"] == "rebooted"


def test_peer_learns_a_name_that_is_set_later(lab, early_daemon):
    def names():
        return [peer["name"] for peer in daemon.ask("peers")["peers"]]

    daemon = Daemon(lab.a)
    client, _ = start_traffic(lab.a, lab.b)
    assert names() == ["localhost"]
    lab.b.write(HOSTNAME, lab.b.name)
    wait_until(lambda: names() == [lab.b.name], 10, "the new name")
    client.assert_undisturbed()
