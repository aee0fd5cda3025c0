"""Steady requests, and the pods that answer them, in a process that does nothing else."""

import asyncio
import gc
import itertools
import json
import select
import selectors
import sys
import time

# Each is used in its turn, so a stall of up to half a second delays no later request.
CONNECTIONS = 50
# No multiple of the rate of changes, or all of those would fall on requests, or all between them.
REQUESTS_A_SECOND = 101
WARMING_ROUNDS = 10
POD_PORT = 8080


class PunctualSelector(selectors.EpollSelector):
    """Epoll rounds a wait up to a millisecond, and a select over every connection would add to each time."""

    def select(self, timeout=None):
        select.select([self], [], [], timeout)
        return super().select(0)


class Pod(asyncio.Protocol):
    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n" * data.count(b"\r\n\r\n"))


async def _ask(connection, host, due):
    """The time since it was due also shows a stall that held up this process before it could send."""
    reader, writer = connection
    began = time.monotonic()
    writer.write(f"HEAD / HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    ended = time.monotonic()
    return int(head.split()[1]), ended - began, ended - due


async def main(address, port, hosts, seconds):
    """Print each request's status and times. The first line says that they have begun."""
    await asyncio.get_running_loop().create_server(Pod, "0.0.0.0", POD_PORT)  # The sandbox's own addresses.
    connections = [await asyncio.open_connection(address, port) for _ in range(CONNECTIONS)]
    for number, (host, _) in enumerate(itertools.product(hosts, range(WARMING_ROUNDS))):
        await _ask(connections[number % CONNECTIONS], host, time.monotonic())
    gc.disable()
    print("begun", flush=True)
    began, answers = time.monotonic(), []

    async def take_turns(first):
        for number in range(first, round(seconds * REQUESTS_A_SECOND), CONNECTIONS):
            due = began + number / REQUESTS_A_SECOND
            await asyncio.sleep(due - time.monotonic())
            answers.append(await _ask(connections[first], hosts[number * 37 % len(hosts)], due))

    await asyncio.gather(*map(take_turns, range(CONNECTIONS)))
    print(json.dumps(answers))


if __name__ == "__main__":
    asyncio.SelectorEventLoop(PunctualSelector()).run_until_complete(main(**json.loads(sys.argv[1])))
