"""Builds the suite and its echo server into the user's cache, once for each version of them."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock

from tests.support.sandbox import tools

MODULE = Path(__file__).parent
_SOURCES = ("go.mod", "go.sum", "conformance_test.go")
_DIGEST = hashlib.sha256(b"".join((MODULE / name).read_bytes() for name in _SOURCES)).hexdigest()

FOLDER = tools.CACHE / "conformance" / _DIGEST[:16]
SUITE = FOLDER / "suite"
ECHO = FOLDER / "echo"
CRDS = FOLDER / "crds"  # The suite accepts only the CRDs of its own version.


def build():
    complete = FOLDER / ".complete"
    with filelock.FileLock(tools.CACHE / "conformance.lock"):
        if complete.exists():
            return
        print("Building the conformance suite; the first time takes minutes", file=sys.stderr)
        CRDS.mkdir(parents=True, exist_ok=True)
        _go("test", "-c", "-o", SUITE, ".")
        _go("build", "-o", ECHO, "sigs.k8s.io/gateway-api/conformance/echo-basic")
        upstream = Path(_go("list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
        for definition in (upstream / "config/crd/standard").glob("*.yaml"):
            shutil.copyfile(definition, CRDS / definition.name)
        complete.touch()


def _go(*arguments):
    environment = {**os.environ, "CGO_ENABLED": "0"}
    command = [tools.path("go"), *arguments]
    return subprocess.check_output(command, cwd=MODULE, env=environment, text=True).strip()
