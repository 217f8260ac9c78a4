"""Usage: test_command.py RDMACTL LIBRARY STUB BINDIR RUN_LIBRARY_DIR

Tests rdmactl run in an installation of its own, with no daemon. Prints TAP.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tap import assert_equal, run_tests

RDMACTL, LIBRARY, STUB = (Path(path).absolute() for path in sys.argv[1:4])
BINDIR, RUN_LIBRARY_DIR = sys.argv[4:]
COMPLETION = Path(__file__).parents[2] / "etc/rdmactl.bash"


class Installation:
    def __init__(self, prefix: Path) -> None:
        for folder in BINDIR, RUN_LIBRARY_DIR:
            (prefix / folder).mkdir(parents=True)
        self.rdmactl = shutil.copy(RDMACTL, prefix / BINDIR)
        self.stub = shutil.copy(STUB, prefix / RUN_LIBRARY_DIR)
        self.environment = {"PATH": os.defpath, "LD_LIBRARY_PATH": str(LIBRARY.parent),
                            "RDMAD_RUN_DIR": str(prefix),
                            # rdmactl itself may have been built with ASan.
                            "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def run(self, *words: object, status: int = 0, **variables: str) -> str:
        """Returns the output, or after a failure the error output. The other must be empty."""
        done = subprocess.run([self.rdmactl, "run", *words], env=self.environment | variables,
                              capture_output=True, text=True, timeout=20)
        wanted, other = (done.stderr, done.stdout) if status else (done.stdout, done.stderr)
        assert done.returncode == status and not other, done
        return wanted


def test_the_program_has_the_process_and_its_signals(folder):
    here = Installation(folder)
    with subprocess.Popen([here.rdmactl, "run", "sh", "-c", "echo $$; read line"], text=True,
                          env=here.environment, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert_equal(process.stdout.readline(), f"{process.pid}\n")
        process.terminate()
        assert_equal(process.wait(20), -signal.SIGTERM)
    masks = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert_equal(here.run(*masks), subprocess.check_output(masks, text=True))


def test_the_exit_status_is_the_programs(folder):
    assert_equal(Installation(folder).run("sh", "-c", "exit 42", status=42), "")


def test_children_have_the_stub(folder):
    here = Installation(folder)
    assert here.stub in here.run("sh", "-c", "sh -c 'cat /proc/self/maps; true'; true")


def test_options_after_the_program_are_its_own(folder):
    here = Installation(folder)
    words = "--env", "--help", "--", "-g", "two words", ""
    for start in [], ["--"], ["-g", "1s"], ["--give-up=1s", "--"]:
        assert_equal(here.run(*start, "printf", "[%s]", *words), f"[{']['.join(words)}]")


def test_a_program_that_cannot_run_has_the_status_that_env_gives(folder):
    here = Installation(folder)
    assert_equal(here.run("no-such-program", status=127),
                 'rdmactl: cannot run "no-such-program": No such file or directory\n')
    (folder / "data").touch()
    assert "Permission denied" in here.run(folder / "data", status=126)


def test_the_stub_comes_first_and_once(folder):
    here, other = Installation(folder / "a"), Installation(folder / "b")
    for before, after in (("", ""), (here.stub, ""), ("libm.so.6", ":libm.so.6"),
                          (f"libm.so.6 {other.stub}::libc.so.6", ":libm.so.6:libc.so.6")):
        assert_equal(here.run("printenv", "LD_PRELOAD", LD_PRELOAD=before), f"{here.stub}{after}\n")


def test_the_give_up_time_is_the_options_or_inherited_or_the_default(folder):
    here = Installation(folder)
    show = "printenv", "RDMAD_GIVE_UP_MS"
    assert_equal(here.run(*show), "120000\n")
    assert_equal(here.run(*show, RDMAD_GIVE_UP_MS="70"), "70\n")
    for time, expected in ("1ms", 1), ("1.5s", 1500), ("5min", 300000), ("24h", 86400000):
        assert_equal(here.run("--give-up", time, *show, RDMAD_GIVE_UP_MS="70"), f"{expected}\n")


def test_env_prints_what_a_program_would_get(folder):
    here = Installation(folder)
    expected = {"LD_PRELOAD": here.stub, "RDMAD_GIVE_UP_MS": "3000"}
    lines = here.run("--env", "-g", "3s").splitlines()
    assert_equal(lines, [f"{name}={value}" for name, value in expected.items()])
    assert set(lines) <= set(here.run("-g", "3s", "env").splitlines())
    assert_equal(json.loads(here.run("--env", "--json", "-g", "3s")), expected)


def test_wrong_usage_runs_nothing(folder):
    here = Installation(folder)
    for words in [], ["--"], ["--env", "echo"], ["--bogus", "echo"], ["--give-up"]:
        assert "see rdmactl run --help" in here.run(*words, status=2)
    for time in "30", "0s", "999us", "25h", "-1s", "soon", "", "9" * 30 + "h":
        assert "from 1ms to 24h" in here.run("--give-up", time, "echo", status=2)


def test_a_missing_stub_is_an_error(folder):
    here = Installation(folder)
    os.remove(here.stub)
    for word in "echo", "--env":
        assert f"cannot read {here.stub}: No such file" in here.run(word, status=1)


def test_a_path_that_the_loader_would_misread_is_an_error(folder):
    for name in "a b", "a:b", "$LIB":
        assert "a space, a colon" in Installation(folder / name).run("echo", status=1)


def test_a_link_to_rdmactl_finds_the_stub(folder):
    here = Installation(folder / "prefix")
    (folder / "link").symlink_to(here.rdmactl)
    here.rdmactl = folder / "link"
    assert_equal(here.run("printenv", "LD_PRELOAD"), f"{here.stub}\n")


def test_bash_completes_options_then_a_program_then_files(folder):
    def complete(*words: str) -> set[str]:
        script = ('source "$1"; COMP_WORDS=("${@:2}"); COMP_CWORD=$(($# - 2)); _rdmactl "$2"; '
                  'echo "${COMPREPLY[@]}"')
        return set(subprocess.check_output(["bash", "-c", script, "bash", COMPLETION, RDMACTL,
                                            "run", *words], cwd=folder, text=True).split())

    (folder / "printed").touch()
    assert_equal(complete("--"), {"--give-up", "--env", "--json", "--help"})
    for words in [], ["--"], ["-g", "1s"], ["--give-up", "=", "1s", "--"]:
        assert_equal(complete(*words, "printe"), {"printenv"})
        assert_equal(complete(*words, "cat", "printe"), {"printed"})
        assert_equal(complete(*words, "cat", "--"), set())
    assert_equal(complete("--give-up", "printe"), set())


run_tests(globals())
