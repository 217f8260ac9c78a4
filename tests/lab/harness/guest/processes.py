"""Starts the tests' processes, passes on their output, and reaps them."""

import os
import select
import signal
import time

from system import PATH, USERS

KILL_SECONDS = 30
PIPE_BYTES = 65536


class Child:
    def __init__(self, handle: int, pid: int, stdin: int) -> None:
        self.handle = handle
        self.pid = pid
        self.stdin: int | None = stdin
        self.unwritten = bytearray()
        self.close_when_written = False


class Processes:
    def __init__(self, poll: "select.poll", send) -> None:
        self._poll = poll
        self._send = send
        self._children: dict[int, Child] = {}  # By handle.
        self._outputs: dict[int, tuple[int, int]] = {}  # Pipe: handle and stream.
        self._blocked: dict[int, Child] = {}  # By the stdin that is full.
        self._exits, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        poll.register(self._exits, select.POLLIN)

    def spawn(self, handle: int, argv: list[str], user: str) -> int:
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = os.pipe(), os.pipe(), os.pipe()
        try:
            pid = _spawn_as(user, argv, [its_in, its_out, its_err])
        except Exception:
            _close(stdin, stdout, stderr)
            raise
        finally:
            _close(its_in, its_out, its_err)
        for fd in stdin, stdout, stderr:
            os.set_blocking(fd, False)
        for stream, fd in (1, stdout), (2, stderr):
            self._outputs[fd] = (handle, stream)
            self._poll.register(fd, select.POLLIN)
        self._children[handle] = Child(handle, pid, stdin)
        return pid

    def feed(self, handle: int, data: bytes) -> None:
        """As with a pipe, input that the process does not live to read is lost."""
        if child := self._children.get(handle):
            child.unwritten += data
            self._write(child)

    def close_stdin(self, handle: int) -> None:
        if child := self._children.get(handle):
            child.close_when_written = True
            self._write(child)

    def signal(self, handle: int, number: int) -> None:
        if handle not in self._children:
            raise RuntimeError("the process has already exited")
        os.kill(self._children[handle].pid, number)

    def kill_group(self, pid: int) -> None:
        _kill(-pid)

    def kill_all(self) -> None:
        """Everything descends from PID 1, so this finds processes that detached themselves too."""
        deadline = time.monotonic() + KILL_SECONDS
        _kill(-1)
        while self._reap():
            if not select.select([self._exits], [], [], max(0, deadline - time.monotonic()))[0]:
                raise RuntimeError(f"a process outlived SIGKILL by {KILL_SECONDS} s")
            os.read(self._exits, PIPE_BYTES)

    def on_ready(self, fd: int) -> None:
        if fd == self._exits:
            os.read(fd, PIPE_BYTES)
            self._reap()
        elif fd in self._outputs:
            self._forward(fd)
        elif fd in self._blocked:
            self._write(self._blocked[fd])

    def _forward(self, fd: int) -> None:
        try:
            data = os.read(fd, PIPE_BYTES)
        except BlockingIOError:
            return
        handle, stream = self._outputs[fd]
        if data:
            self._send("output", handle, (stream, data))
        else:
            del self._outputs[fd]
            self._poll.unregister(fd)
            os.close(fd)

    def _write(self, child: Child) -> None:
        if child.stdin is None:
            return
        if self._blocked.pop(child.stdin, None):
            self._poll.unregister(child.stdin)
        try:
            while child.unwritten:
                del child.unwritten[:os.write(child.stdin, child.unwritten)]
        except BlockingIOError:
            self._blocked[child.stdin] = child
            self._poll.register(child.stdin, select.POLLOUT)
            return
        except BrokenPipeError:
            child.unwritten.clear()
        if child.close_when_written:
            os.close(child.stdin)
            child.stdin = None

    def _reap(self) -> bool:
        """Report every exit so far. Returns whether any process is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            for child in [child for child in self._children.values() if child.pid == pid]:
                self._finish(child, os.waitstatus_to_exitcode(status))

    def _finish(self, child: Child, status: int) -> None:
        # Send the remaining output before the exit status. One read empties a pipe.
        for fd in [fd for fd, (handle, _) in self._outputs.items() if handle == child.handle]:
            self._forward(fd)
        child.unwritten.clear()
        self.close_stdin(child.handle)
        del self._children[child.handle]
        self._send("exit", child.handle, status)


def _spawn_as(user: str, argv: list[str], stdio: list[int]) -> int:
    # Forking Python is slow under emulation and posix_spawn cannot change user, so the agent
    # takes on the user for a moment. Its way back, the saved id, does not survive the exec.
    number = USERS[user]
    environment = {"PATH": PATH, "HOME": "/tmp", "USER": user, "LANG": "C.UTF-8"}
    for fd in stdio:
        os.fchown(fd, number, number)  # Otherwise the user could not open /dev/stdout.
    os.setresgid(number, number, 0)
    os.setresuid(number, number, 0)
    try:
        return os.posix_spawnp(
            argv[0], argv, environment, setsid=True, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate(stdio)])
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


def _kill(target: int) -> None:
    try:
        os.kill(target, signal.SIGKILL)
    except ProcessLookupError:
        pass


def _close(*fds: int) -> None:
    for fd in fds:
        os.close(fd)
