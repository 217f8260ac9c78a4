"""Help, wrong usage and a missing daemon. These need no guest, and run on this machine."""

import subprocess

import pytest

COMMANDS = [["status"], ["show", "ab"], ["devices"], ["peers"], ["events"], ["ping", "host-b"],
            ["reconnect", "--all"]]


@pytest.fixture
def run(build_dir, tmp_path):
    """Runs a program of the build, whose sockets would be in an empty folder."""
    def run(program, *arguments, status):
        result = subprocess.run([build_dir / program, *arguments], capture_output=True, text=True,
                                env={"RDMAD_RUN_DIR": tmp_path}, timeout=10)
        assert result.returncode == status, result
        return result

    return run


def test_rdmactl_without_a_daemon_has_help_and_status_three(run):
    overview = run("cli/rdmactl", "--help", status=0).stdout
    for name, *arguments in COMMANDS:
        assert name in overview
        assert f"Usage: rdmactl {name}" in run("cli/rdmactl", name, "--help", status=0).stdout
        result = run("cli/rdmactl", name, *arguments, status=3)
        assert "rdmad is not running" in result.stderr and not result.stdout


def test_rdmactl_used_wrongly_has_status_two(run):
    for words in ([], ["bogus"], ["status", "--bogus"], ["status", "extra"], ["show"], ["ping"],
                  ["ping", "host-b", "-c", "0"], ["reconnect"], ["reconnect", "ab", "--all"]):
        result = run("cli/rdmactl", *words, status=2)
        assert result.stderr and not result.stdout


def test_echo_has_status_two_for_wrong_usage_and_one_without_a_daemon(run):
    for words in [], ["--listen", "0"], ["host-b", "7000"], ["host-b", "7000", "soon"]:
        assert "Usage" in run("examples/echo", *words, status=2).stderr
    assert "rdmad is not running" in run("examples/echo", "host-b", "7000", "1", status=1).stderr
