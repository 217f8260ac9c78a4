"""This machine, or one behind a remote shell, with the part of a lab host's methods that we use."""

import os
import shlex
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from typing import IO, Any, Iterator, Sequence

from harness import LabError, Process, now
from harness.process import STDERR, STDOUT

# A remote shell passes no signal on. Its end closes the input, and that ends the program.
UNTIL_END_OF_INPUT = ["sh", "-c", '"$@" & read -r _; kill $! 2> /dev/null', "sh"]


class Child:
    """What a harness.Process takes for its channel, for one process of this machine."""

    def __init__(self, name: str) -> None:
        self.name = name

    def watch(self, process: Process) -> int:
        self._process = process
        return 0

    def call(self, operation: str, _handle: int, *arguments: Any) -> Any:
        return getattr(self, operation)(*arguments)

    def spawn(self, argv: list[str], _user: str) -> int:
        pipe = subprocess.PIPE
        try:
            self._popen = subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe,
                                           process_group=0)
        except OSError as error:
            raise LabError(f"cannot run {argv[0]}: {error.strerror}") from None
        threading.Thread(target=self._follow, daemon=True).start()
        return self._popen.pid

    def feed(self, data: bytes) -> None:
        assert self._popen.stdin
        with suppress(BrokenPipeError):
            self._popen.stdin.write(data)

    def kill_group(self) -> None:
        if self._popen.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._popen.pid, signal.SIGKILL)

    def _copy(self, stream: int, pipe: IO[bytes]) -> None:
        with pipe:
            while data := pipe.read(65536):
                self._process.on_output(stream, data, now())

    def _follow(self) -> None:
        assert self._popen.stdout and self._popen.stderr
        errors = threading.Thread(target=self._copy, args=(STDERR, self._popen.stderr), daemon=True)
        errors.start()
        self._copy(STDOUT, self._popen.stdout)
        errors.join()
        self._process.on_exit(self._popen.wait(), now())


class RealHost:
    def __init__(self, name: str, remote_shell: Sequence[str] = ()) -> None:
        self.name = name
        self._remote_shell = remote_shell
        self._processes: list[Process] = []

    def spawn(self, cmd: Sequence[object]) -> Process:
        argv = [str(word) for word in cmd]
        if self._remote_shell:
            argv = [*self._remote_shell, shlex.join([*UNTIL_END_OF_INPUT, *argv])]
        channel: Any = Child(self.name)
        self._processes.append(Process(channel, argv, None))
        return self._processes[-1]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """On leaving, ends the processes that began inside."""
        earlier = len(self._processes)
        try:
            yield
        finally:
            for process in self._processes[earlier:]:
                process.kill_group()
                process.wait()
            del self._processes[earlier:]
