"""Building as users do: the Debian packages, and programs outside the checkout."""

import re
import subprocess
from functools import cache
from pathlib import Path

from harness import Host
from harness.programs import Programs

from .traffic import PORT

TOP = Path(__file__).parents[3]
PACKAGES = TOP / "build-packages"
DPKG = "/var/lib/dpkg"


def run_here(*argv: object, cwd: Path = TOP) -> str:
    done = subprocess.run(list(map(str, argv)), cwd=cwd, stdin=subprocess.DEVNULL, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-8000:]
    return done.stdout


@cache
def packages() -> list[Path]:
    run_here(TOP / "tools/build_packages.sh", PACKAGES)
    return sorted(path for path in PACKAGES.glob("*.deb") if "dbgsym" not in path.name)


def replace_dpkg_database(host: Host) -> None:
    """Give the guest a database of systemd, with its triggers, and what our packages depend on.

    With the host's own, dpkg would read every package's list and run their triggers. It would
    also need lock files that QEMU cannot read unless it runs as root.
    """
    fields = ", ".join(run_here("dpkg-deb", "--show", "--showformat=${Depends}, ${Pre-Depends}",
                                package) for package in packages())
    ours = {package.name.split("_")[0] for package in packages()}
    names = set(re.findall(r"(?:^|, )([a-z][^ ,:]*)", fields)) - ours - {"systemd"}
    native = run_here("dpkg", "--print-architecture").strip()
    records = [record for record in run_here("dpkg-query", "--status").strip().split("\n\n")
               if record.split()[1] in names
               and re.search(rf"^Architecture: ({native}|all)$", record, re.M)]
    systemd = Programs().control / "systemd"
    records.append((systemd / "control").read_text() + "Status: install ok installed")
    status = "".join(record.strip() + "\n\n" for record in records)
    triggers = re.findall(r"^interest-noawait (/.*)", (systemd / "triggers").read_text(), re.M)

    host.run(f"mount -t tmpfs -o mode=755 tmpfs {DPKG} && cd {DPKG} && mkdir info triggers updates")
    for name, text in {
        "status": re.sub(r"^(Pre-)?Depends: .*\n", "", status, flags=re.M),
        "triggers/File": "".join(f"{path} systemd/noawait\n" for path in triggers),
        "triggers/Unincorp": "",
        "info/format": "1\n",
        "info/systemd.postinst": (systemd / "postinst").read_text(),
    }.items():
        host.write(f"{DPKG}/{name}", text)
    host.run(["chmod", "+x", f"{DPKG}/info/systemd.postinst"])


def assert_external_program_runs(host: Host, server: Host, library: str,
                                 environment: str = "") -> None:
    """Build in the guest, and run against a listener, with the library from that folder."""
    host.write("/tmp/external.c", (Path(__file__).parent / "external.c").read_bytes())
    for compiler in "cc -std=c99", "c++ -x c++":
        result = host.run(f"""
            set -e; cd /tmp; {environment}
            {compiler} -Wall -Werror -o external external.c $(pkg-config --cflags --libs rdmaclient)
            LD_TRACE_LOADED_OBJECTS=1 ./external
            ./external {server.ip} {PORT}
            """, user="app", timeout=120)
        assert f"librdmaclient.so.1 => {library}/" in result.out
        assert result.out.endswith("\nsuccess\n")
