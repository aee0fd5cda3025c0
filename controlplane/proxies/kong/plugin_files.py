"""The `fleetgate` Kong plugin's source, which ships as package data, in the forms that Kong can load."""

import hashlib
from importlib import resources
from pathlib import Path
from typing import Any

NAME = "fleetgate"
# Where each of Kong's charts keeps the values of the proxy.
CHARTS = {"kong": (), "ingress": ("gateway",)}


def sources() -> dict[str, str]:
    """Each Lua file's text, by name."""
    folder = resources.files("controlplane.proxies.kong") / "plugin"
    files = sorted(folder.iterdir(), key=lambda file: file.name)
    return {file.name: file.read_text("utf-8") for file in files if file.name.endswith(".lua")}


def write(root: Path) -> Path:
    """Put the plugin where `ROOT/?.lua` finds it, in place of any other version. Returns its folder."""
    files = sources()
    folder = root / "kong" / "plugins" / NAME
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    # Kong loads some modules, such as daos.lua, merely because they are there.
    for found in folder.glob("*.lua"):
        if found.name not in files:
            found.unlink()
    return folder


def config_map(namespace: str | None = None) -> dict[str, Any]:
    """Named for its content. An edit in place would restart no pod, and change files under a running Kong."""
    files = sources()
    digest = hashlib.sha256("".join(f"{name}\0{text}\0" for name, text in files.items()).encode())
    metadata = {
        "name": f"kong-plugin-{NAME}-{digest.hexdigest()[:10]}",
        **({"namespace": namespace} if namespace else {}),
        "labels": {"app.kubernetes.io/name": f"kong-plugin-{NAME}"},
    }
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": True, "data": files}


def chart_values(chart: str) -> dict[str, Any]:
    """What makes one of Kong's charts mount that ConfigMap. It then sets `plugins` and the Lua path."""
    mount = {"pluginName": NAME, "name": config_map()["metadata"]["name"]}
    values: dict[str, Any] = {"plugins": {"configMaps": [mount]}}
    for key in CHARTS[chart]:
        values = {key: values}
    return values
