"""The host's end of the virtio-serial line to one boot of a guest's agent.

guest/agent.py describes the messages. A thread reads them as they come and stamps them with the
lab's clock.
"""

import itertools
import marshal
import threading
from concurrent.futures import Future
from typing import Any, Protocol

from .clock import now
from .errors import LabError, Timeout
from .machine import Machine


class Watcher(Protocol):
    def on_output(self, stream: int, data: bytes, time: float) -> None: ...

    def on_exit(self, status: int, time: float) -> None: ...


class Channel:
    def __init__(self, machine: Machine) -> None:
        """Power the machine on. Calls may follow wait_for_boot()."""
        self.name = machine.name
        self.up = True
        self._machine = machine
        self._socket = machine.power_on()
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._ready: Future[Any] = Future()
        self._calls: dict[int, Future[Any]] = {0: self._ready}
        self._watchers: dict[int, Watcher] = {}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait_for_boot(self, timeout: float) -> None:
        self._result(self._ready, "boot", timeout)

    def call(self, request: str, *arguments: Any, timeout: float = 60) -> Any:
        __tracebackhide__ = True
        reply: Future[Any] = Future()
        with self._sending:
            if not self.up:
                raise self._down()
            call_id = next(self._ids)
            self._calls[call_id] = reply
            body = marshal.dumps((call_id, request, arguments))
            try:
                self._socket.sendall(len(body).to_bytes(4, "big") + body)
            except OSError as error:
                raise self._down() from error
        return self._result(reply, request, timeout)

    def watch(self, watcher: Watcher) -> int:
        """Return a handle under which the agent can report on a process."""
        handle = next(self._ids)
        self._watchers[handle] = watcher
        return handle

    def close(self) -> None:
        """Cut the machine's power."""
        self._machine.power_off()
        self._reader.join()
        self._socket.close()

    def _result(self, reply: Future[Any], request: str, timeout: float) -> Any:
        __tracebackhide__ = True
        try:
            error = reply.exception(timeout)
        except TimeoutError:
            raise Timeout(f"{self.name} did not finish '{request}' in {timeout:g} s\n"
                          + self._machine.console_tail()) from None
        if error:
            raise error
        return reply.result()

    def _down(self) -> LabError:
        return LabError(f"{self.name} is down\n{self._machine.console_tail()}")

    def _read(self) -> None:
        try:
            with self._socket.makefile("rb") as stream:
                while size := int.from_bytes(stream.read(4), "big"):
                    self._dispatch(*marshal.loads(stream.read(size)))
        except (ConnectionError, EOFError):
            pass  # QEMU ended in the middle of a message.
        finally:
            with self._sending:
                self.up = False
            for reply in self._calls.values():
                reply.set_exception(self._down())
            for watcher in list(self._watchers.values()):
                watcher.on_exit(-9, now())

    def _dispatch(self, kind: str, key: int, value: Any) -> None:
        if kind == "output":
            self._watchers[key].on_output(*value, now())
        elif kind == "exit":
            self._watchers[key].on_exit(value, now())
        elif kind == "result":
            self._calls.pop(key).set_result(value)
        elif kind == "oserror":
            self._calls.pop(key).set_exception(OSError(*value))
        else:
            self._calls.pop(key).set_exception(LabError(f"{self.name}: {value}"))
