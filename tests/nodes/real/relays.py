"""The emulators name themselves by loopback addresses. These make those work on a machine and in the agent's pods."""

import asyncio
import contextlib
import ctypes
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.background import Background

from .machine import Machine


def listen_in(namespace: Path, port: int) -> socket.socket:
    def listen() -> socket.socket:
        with namespace.open() as handle:
            assert ctypes.CDLL(None).setns(handle.fileno(), 0) == 0
        return socket.create_server(("127.0.0.1", port))

    # Only that thread enters the namespace, and the socket stays there.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(listen).result()


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(ConnectionError):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()


class Relays(Background):
    """Carries one port of each such process's loopback to the same port of the tests' own."""

    def __init__(self, machine: Machine, process: str, port: int) -> None:
        super().__init__(interval=0.3)
        self.machine, self.process, self.port = machine, process, port
        self.served: set[int] = set()
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def take_turn(self) -> None:
        for pid in set(self.machine.processes(self.process)) - self.served:
            self.served.add(pid)
            # It may have ended, or share its namespace with one that is served.
            with contextlib.suppress(OSError):
                listener = listen_in(Path(f"/proc/{pid}/ns/net"), self.port)
                asyncio.run_coroutine_threadsafe(asyncio.start_server(self.carry, sock=listener), self.loop)

    async def carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
