"""Whether this process is in the sandbox, and where the run keeps its files."""

import os
from pathlib import Path

MODE = "FLEETGATE_SANDBOX"
FOLDER = "FLEETGATE_SANDBOX_STATE"


class Outside(RuntimeError):
    """Something that opens ports or starts programs was used outside the sandbox."""


def is_inside():
    return os.environ.get(MODE) == "inside"


def is_turned_off():
    return os.environ.get(MODE) == "off"


def require_sandbox():
    if not is_inside():
        raise Outside("This needs the sandbox: call tests.support.sandbox.namespace.enter() first.")


def folder():
    require_sandbox()
    return Path(os.environ[FOLDER])
