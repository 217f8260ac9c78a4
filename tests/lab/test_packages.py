"""The Debian and RPM packages, and installing from a clone. test_systemd.py installs Debian's."""

import io
import re
import tarfile

import pytest

from support import Daemon, start_server
from support.building import PACKAGES, TOP, assert_external_program_runs, packages, run_here

PREFIX = "/tmp/prefix"

pytestmark = pytest.mark.long


def test_packages_have_no_lintian_error_or_warning():
    assert [path.name.split("_")[0] for path in packages()] == [
        "librdmaclient-dev", "librdmaclient1", "rdmad"]
    run_here("lintian", "--allow-root", "--fail-on", "error,warning", *packages())


def test_rpm_spec_packages_every_installed_file(tmp_path):
    """Debian's rpmbuild knows no RPM of the build's dependencies, so they are not checked."""
    version = re.search(r"version: '(.*)'", (TOP / "meson.build").read_text())[1]
    source = tmp_path / f"rdmad-{version}.tar.gz"
    run_here("sh", "-c", f"tools/archive.sh --transform=s,^.,rdmad-{version}, --gzip > {source}")
    run_here("rpmbuild", "-tb", "--nodeps", f"--define=_topdir {tmp_path}",
             f"--define=_dbpath {tmp_path}/db", "--define=optflags -O0", source)
    files = run_here("rpm", f"--dbpath={tmp_path}/db", "-qlp", *tmp_path.glob("RPMS/*/*.rpm"))
    assert {"/usr/sbin/rdmad", "/etc/rdmad/rdmad.conf", "/usr/include/rdmaclient.h",
            "/usr/lib/systemd/system/rdmad.service"} <= set(files.split())
    assert "/rdmad/librdmad-preload.so" in files and "/rdmad/librdmad-adopt.so" in files
    # Otherwise the stub's symbol versions would be offered to other packages.
    provided = run_here("rpm", f"--dbpath={tmp_path}/db", "-qp", "--provides",
                        *tmp_path.glob("RPMS/*/*.rpm"))
    assert "librdmaclient.so.1" in provided and "librdmad-" not in provided


def test_programs_build_and_run_from_a_clone(lab, tmp_path):
    # The clone is of the files as they are now, committed or not.
    packages()
    git = ["git", "--git-dir", tmp_path / "origin", "--work-tree", PACKAGES / "rdmad",
           "-c", "user.name=lab", "-c", "user.email=lab@example.org", "-c", "commit.gpgsign=false"]
    for words in ["init"], ["add", "--all"], ["commit", "--message=All"]:
        run_here(*git, *words, cwd=PACKAGES / "rdmad")
    run_here("git", "clone", tmp_path / "origin", tmp_path / "clone")
    run_here("meson", "setup", "build", f"--prefix={PREFIX}", "--libdir=lib", "--buildtype=plain",
             f"--sysconfdir={PREFIX}/etc", cwd=tmp_path / "clone")
    run_here("meson", "install", "-C", "build", "--destdir", tmp_path / "root",
             cwd=tmp_path / "clone")

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(tmp_path / "root" / PREFIX[1:], "prefix")
    lab.a.run(["tar", "-xC", "/tmp"], input=archive.getvalue())
    assert f"{PREFIX}/etc/rdmad/rdmad.conf" in lab.a.run([f"{PREFIX}/sbin/rdmad", "--help"]).out
    daemon = Daemon(lab.a, wrapper=["env", f"PATH={PREFIX}/sbin"])
    Daemon(lab.b)
    start_server(lab.b)
    paths = f"export PKG_CONFIG_PATH={PREFIX}/lib/pkgconfig LD_LIBRARY_PATH={PREFIX}/lib"
    assert_external_program_runs(lab.a, lab.b, f"{PREFIX}/lib", paths)
    assert len(daemon.events.all("connection.up")) == 2
    maps = lab.a.run([f"{PREFIX}/bin/rdmactl", "run", "cat", "/proc/self/maps"]).out
    assert f"{PREFIX}/lib/rdmad/librdmad-preload.so" in maps
