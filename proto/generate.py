"""Writes the Python stubs into controlplane/admin/v1/. Run `python proto/generate.py` after any edit here."""

import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parent
STUBS = PROTO.parent / "controlplane" / "admin" / "v1"


def stubs() -> dict[str, str]:
    """The text of each generated file, by name."""
    scripts = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [
                *(sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTO}"),
                *(f"--plugin={scripts / f'protoc-gen-{name}'}" for name in ("mypy", "mypy_grpc")),
                *(f"--{name}_out={out}" for name in ("python", "grpc_python")),
                *(f"--{name}_out=quiet:{out}" for name in ("mypy", "mypy_grpc")),
                *sorted(PROTO.glob("fleetgate/v1/*.proto")),
            ],
            check=True,
        )
        # protoc derives Python's package from the proto's, and has no option for another.
        return {
            file.name: file.read_text().replace(
                "from fleetgate.v1 import", "from controlplane.admin.v1 import"
            )
            for file in Path(out).glob("fleetgate/v1/*")
        }


if __name__ == "__main__":
    for name, text in stubs().items():
        (STUBS / name).write_text(text)
