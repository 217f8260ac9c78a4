"""Host names, for an application whose mount namespace has its own /etc/hosts."""

import errno

from support import PORT, Records, Shell, rdmactl

HOSTS = "/tmp/own-hosts"
CONTAINER = f"""
    set -e; mount --bind {HOSTS} /etc/hosts
    exec setpriv --reuid=app --regid=app --clear-groups lab-shell
    """


class ContainedShell(Shell):
    def __init__(self, host):
        Records.__init__(self, host.spawn(["unshare", "--mount", "sh", "-c", CONTAINER]))
        self.host = host
        self.do("open")


def listening_shell(host):
    shell = Shell(host)
    shell.do("listen", PORT)
    return shell


def test_names_are_those_of_the_application(lab, daemons):
    lab.a.write(HOSTS, f"{lab.b.ip} service host-a\n")
    client, server = ContainedShell(lab.a), listening_shell(lab.b)

    for slot, name in enumerate(["service", "host-a"]):
        for shell in client, server:
            shell.do("use", slot)
        client.connect(server, name)
        client.pass_message(server)
    assert "service" in rdmactl(lab.a, "status", "--json").out

    client.do("use", 2)
    reply = client.attempt("connect", "host-b", PORT)
    assert reply["result"] == -errno.ENXIO and "host-b" in reply["message"]
    assert Shell(lab.a).attempt("connect", "service", PORT)["result"] == -errno.ENXIO


def test_stuck_name_service_holds_up_only_its_connect(lab, daemons):
    lab.a.run(["mkfifo", "-m", "644", HOSTS])  # Opening it blocks, as nothing writes to it.
    client, server = ContainedShell(lab.a), listening_shell(lab.b)

    client.set(timeout_ms=500)
    reply = client.attempt("connect", "service", PORT)
    assert reply["result"] == -errno.ENXIO and "not answering" in reply["message"]

    client.set(timeout_ms=10000)
    client.connect(server)
    rdmactl(lab.a, "reconnect", "--all")
    client.event("down")
    client.event("up")
    assert "rdmaclient-dns" in lab.a.run(f"cat /proc/{client.process.pid}/task/*/comm").out
