"""The release that later versions must stay compatible with."""

import dataclasses
import importlib
import inspect
import shutil
import sys

import pytest

from tests.support.sandbox import process
from tests.support.sandbox.namespace import REPOSITORY

COMMIT = "3550c07"
CLIENT_MODULES = ("beacon", "caddy", "caddy_config", "client", "errors", "kong", "options", "probe")


async def released_command():
    """`fleetgate` as it was released. Skips the test in a checkout that lacks the commit."""
    folder = process.workdir("release")
    archive, packages = folder / "code.tar", ("controlplane", "dataplane_client")
    git = ("git", "-c", f"safe.directory={REPOSITORY}", "archive", "-o", archive, COMMIT, *packages)
    if not shutil.which("git") or (await process.run(*git, cwd=REPOSITORY, check=False)).returncode:
        pytest.skip(f"commit {COMMIT} is not in this checkout")
    await process.run("tar", "--no-same-owner", "-xf", archive, cwd=folder)
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); import controlplane.__main__"
    return (sys.executable, "-c", start)


def client_surface():
    """Each public name of `dataplane_client`: a constant's value, a class's bases, a call's parameters."""
    surface = {}
    for short in CLIENT_MODULES:
        module = importlib.import_module(f"dataplane_client.{short}")
        for name, value in vars(module).items():
            if name.isupper() and not name.startswith("_") and isinstance(value, str | int | float):
                surface[f"{short}.{name}"] = [repr(value)]
            elif not name.startswith("_") and getattr(value, "__module__", "") == module.__name__:
                surface |= _described(f"{short}.{name}", value)
    return surface


def _described(name, value):
    if not inspect.isclass(value):
        return {name: ["async" if inspect.iscoroutinefunction(value) else "plain", *_parameters(value)]}
    described = {f"{name} bases": [base.__name__ for base in value.__bases__]}
    if dataclasses.is_dataclass(value) or issubclass(value, tuple):
        described[name] = _parameters(value)
    for member, function in vars(value).items():
        is_public = not member.startswith("_") or member in ("__init__", "__aenter__", "__aexit__")
        if is_public and inspect.isfunction(function) and function.__module__ == value.__module__:
            described |= _described(f"{name}.{member}", function)
    return described


def _parameters(call):
    return [
        "*" * (each.kind is each.KEYWORD_ONLY) + str(each.replace(annotation=each.empty))
        for each in inspect.signature(call).parameters.values()
    ]


def api_surface():
    """What a gRPC client depends on: methods' types, fields' numbers and types, and enums' values."""
    surface = {}
    for name in ("fleet_pb2", "history_pb2"):
        file = importlib.import_module(f"controlplane.admin.v1.{name}").DESCRIPTOR
        for method in (each for service in file.services_by_name.values() for each in service.methods):
            stream = "stream " * method.server_streaming
            surface[method.full_name] = f"{method.input_type.name} -> {stream}{method.output_type.name}"
        messages, enums = list(file.message_types_by_name.values()), list(file.enum_types_by_name.values())
        for message in messages:
            messages += message.nested_types
            enums += message.enum_types
            for field in message.fields:
                named = field.message_type or field.enum_type
                type_ = f"{'repeated ' * field.is_repeated}{named.name if named else field.type}"
                surface[field.full_name] = f"{field.number}: {type_}"
        surface |= {f"{enum.full_name}.{each.name}": each.number for enum in enums for each in enum.values}
    return surface
