"""A process in a guest, as a test sees it."""

import bisect
import re
import shlex
import threading
from dataclasses import dataclass
from typing import Callable, Sequence

from .channel import Channel
from .clock import now
from .errors import LabError, Timeout

Command = str | Sequence[object]

STDOUT, STDERR = 1, 2


@dataclass(frozen=True)
class Line:
    text: str
    time: float


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str
    seconds: float


class Process:
    """`status` is None while it runs, then its exit code, or minus the signal that ended it."""

    def __init__(self, channel: Channel, command: Command, user: str | None) -> None:
        argv = ["sh", "-c", command] if isinstance(command, str) else [str(x) for x in command]
        self.lines: list[Line] = []
        self.errors: list[Line] = []
        self.status: int | None = None
        self.ended: float | None = None
        self.started = now()
        self._title = f"{channel.name}: {command if isinstance(command, str) else shlex.join(argv)}"
        self._channel = channel
        self._changed = threading.Condition()
        self._streams = {STDOUT: self.lines, STDERR: self.errors}
        self._output = {STDOUT: bytearray(), STDERR: bytearray()}
        self._split = {STDOUT: 0, STDERR: 0}  # How much of the output has become lines.
        self._handle = channel.watch(self)
        self.pid: int = channel.call("spawn", self._handle, argv, user or "root")

    @property
    def running(self) -> bool:
        return self.status is None

    def mark(self) -> float:
        """The present, for `since`. Any other time on the lab's clock serves as well."""
        return now()

    def expect(self, wanted: str | re.Pattern[str] | Callable[[Line], object], timeout: float = 10,
               since: float = 0, *, errors: bool = False) -> Line:
        """Return the first line of stdout (or of stderr) that matches, waiting if need be."""
        __tracebackhide__ = True
        matches = wanted if callable(wanted) else lambda line: re.search(wanted, line.text)
        lines = self.errors if errors else self.lines
        deadline = now() + timeout
        position = bisect.bisect_left(lines, since, key=lambda line: line.time)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: position < len(lines) or not self.running,
                                       deadline - now())
                fresh, running, late = lines[position:], self.running, now() >= deadline
            for line in fresh:
                if line.time >= since and matches(line):
                    return line
            position += len(fresh)
            if not running:
                raise LabError(f"exited without printing {wanted!r}\n{self.transcript(20)}")
            if late:
                raise Timeout(f"waited {timeout:g} s for {wanted!r}\n{self.transcript(20)}")

    def send(self, line: str) -> float:
        """Write a line to stdin, and return the time it was sent."""
        sent = now()
        self.feed(line.encode() + b"\n")
        return sent

    def feed(self, data: bytes) -> None:
        self._channel.call("feed", self._handle, data)

    def close_stdin(self) -> None:
        self._channel.call("close_stdin", self._handle)

    def signal(self, number: int) -> float:
        """Signal the process, which must be running, and return the time it was sent."""
        sent = now()
        self._channel.call("signal", self._handle, int(number))
        return sent

    def kill_group(self) -> None:
        """Kill the process and its children, if any are left."""
        self._channel.call("kill_group", self.pid)

    def wait(self, timeout: float = 10) -> int:
        __tracebackhide__ = True
        with self._changed:
            if not self._changed.wait_for(lambda: not self.running, timeout):
                raise Timeout(f"still running after {timeout:g} s\n{self.transcript(20)}")
        assert self.status is not None
        return self.status

    def result(self) -> Result:
        """Everything about a process that has exited."""
        assert self.status is not None and self.ended is not None
        out, err = (self._output[stream].decode(errors="replace") for stream in (STDOUT, STDERR))
        return Result(self.status, out, err, self.ended - self.started)

    def transcript(self, limit: int = 200) -> str:
        """The last lines of both streams in order of time, with stderr marked by "!"."""
        rows = [(line, mark) for mark, lines in ((" ", self.lines), ("!", self.errors))
                for line in lines]
        rows.sort(key=lambda row: row[0].time)
        state = "running" if self.running else f"status {self.status}"
        text = [f"--- {self._title} (pid {self.pid}, {state})"]
        if len(rows) > limit:
            text.append(f"({len(rows) - limit} earlier lines left out)")
        text += [f"{line.time:.3f} {mark} {line.text}" for line, mark in rows[-limit:]]
        return "\n".join(text)

    # The channel's thread calls the rest.

    def on_output(self, stream: int, data: bytes, time: float) -> None:
        with self._changed:
            output = self._output[stream]
            output += data
            self._make_lines(stream, output.rfind(b"\n", self._split[stream]) + 1, time)
            self._changed.notify_all()

    def on_exit(self, status: int, time: float) -> None:
        with self._changed:
            if self.running:
                for stream, output in self._output.items():
                    self._make_lines(stream, len(output), time)
                self.ended, self.status = time, status
                self._changed.notify_all()

    def _make_lines(self, stream: int, end: int, time: float) -> None:
        if end > self._split[stream]:
            text = self._output[stream][self._split[stream]:end].decode(errors="replace")
            self._streams[stream] += [Line(x, time) for x in text.removesuffix("\n").split("\n")]
            self._split[stream] = end
