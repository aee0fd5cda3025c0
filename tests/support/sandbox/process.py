"""Programs run by the sandbox, each in a process group of its own with its output in a file."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess

from tests.support.sandbox import state
from tests.support.sandbox.waiting import eventually

# What a failed test's report draws its logs from.
started = []
_folder_numbers = itertools.count(1)


class Exited(RuntimeError):
    """A program ended while something was waiting for it to answer."""


class Running:
    """Makes anything with `start` and `stop` an async context manager."""

    async def __aenter__(self):
        try:
            await self.start()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, *_):
        await self.stop()


class Process(Running):
    def __init__(self, name, argv=(), env=None, *, pod_network=None, cwd=None):
        self.folder = workdir(name)
        self.name = self.folder.name
        self.argv = list(argv)
        self.env = dict(env or {})
        self.pod_network = pod_network
        self.cwd = cwd
        self.log_file = self.folder / "output.log"
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    @property
    def logs(self):
        return self.log_file.read_text(errors="replace")

    def last_lines(self, count=40):
        return "\n".join(line[:1000] for line in self.logs.splitlines()[-count:])

    async def start(self):
        network = self.pod_network.entered() if self.pod_network else contextlib.nullcontext()
        with self.log_file.open("ab") as log, network:
            self._child = subprocess.Popen(
                [str(argument) for argument in self.argv],
                env=_environment(self.env),
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if self not in started:
            started.append(self)
        return self

    async def until(self, check, timeout=120):
        """Like `eventually`, but fails at once, with the logs, if the program ends."""

        def check_while_running():
            if not self.running:
                code = self._child.returncode
                raise Exited(f"{self.name} exited with {code}:\n{self.last_lines()}")
            return check()

        try:
            return await eventually(check_while_running, timeout)
        except AssertionError as error:
            error.add_note(f"{self.name} said:\n{self.last_lines()}")
            raise

    async def wait(self, timeout=60):
        """Return the exit code."""
        await eventually(lambda: not self.running, timeout, interval=0.01)
        return self._child.returncode

    async def terminate(self, timeout=60):
        self._child.terminate()
        return await self.wait(timeout)

    async def kill(self):
        if self._child is None:
            return
        if self._child.returncode is None:
            self._signal_group(signal.SIGKILL)
        await self.wait()

    async def stop(self):
        await self.kill()

    def freeze(self):
        self._signal_group(signal.SIGSTOP)

    def thaw(self):
        self._signal_group(signal.SIGCONT)

    def _signal_group(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)


def workdir(name):
    folder = state.folder() / f"{name}-{next(_folder_numbers)}"
    folder.mkdir()
    return folder


async def run(*argv, env=None, input=None, check=True, cwd=None, timeout=120):
    """Run a program to its end, and return its output as text."""
    result = await asyncio.to_thread(
        subprocess.run,
        [str(argument) for argument in argv],
        env=_environment(env or {}),
        input=input or "",
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    if check and result.returncode:
        raise Exited(f"{argv} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def _environment(overrides):
    """The sandbox's environment with these changes; None removes a variable."""
    merged = {**os.environ, **overrides}
    return {name: str(value) for name, value in merged.items() if value is not None}
