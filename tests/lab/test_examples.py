"""examples/echo, and building a program against an installed library."""

import os
import subprocess

from support import PORT


def test_echo_succeeds_only_if_replies_flow_at_its_end(lab, daemons):
    lab.b.spawn(["rdmac-echo", "--listen", PORT], user="app").expect("listening")
    patient, hasty = (lab.a.spawn(["rdmac-echo", "host-b", PORT, seconds], user="app")
                      for seconds in (4, 1))
    for client in patient, hasty:
        client.expect("generation 1")
    fault = lab.b.drop_rdma()
    patient.expect("status 12")
    hasty.expect("NOT flowing")
    patient.expect("generation 2", since=fault.end())
    assert (hasty.wait(), patient.wait()) == (1, 0)
    patient.expect(r"^[1-9]\d* correct replies; flowing")
    daemons.b.events.expect("connection.closed", generation=2,
                            error=lambda error: error["reason"] == "closed")


def test_program_builds_against_the_installed_library(build_dir, pytestconfig, tmp_path):
    def run(*command, **environment):
        return subprocess.run(command, cwd=tmp_path, env={**os.environ, **environment}, text=True,
                              capture_output=True)

    stage = tmp_path / "stage"
    run("meson", "install", "-C", build_dir, "--no-rebuild", "--destdir", stage).check_returncode()
    package, = stage.rglob("rdmaclient.pc")
    flags = run("pkg-config", "--cflags", "--libs", "rdmaclient",
                PKG_CONFIG_PATH=str(package.parent), PKG_CONFIG_SYSROOT_DIR=str(stage))
    (tmp_path / "echo.c").write_text((pytestconfig.rootpath / "examples/echo.c").read_text())
    built = run("cc", "-Wall", "-Wextra", "-Werror", "echo.c", *flags.stdout.split())
    assert built.returncode == 0, flags.stderr + built.stderr
    assert "librdmaclient.so.1" in run("readelf", "--dynamic", "a.out").stdout
    result = run("./a.out", "--listen", str(PORT), LD_LIBRARY_PATH=str(package.parent.parent),
                 RDMAD_RUN_DIR=str(tmp_path))
    assert result.returncode == 1 and "rdmad is not running" in result.stderr
