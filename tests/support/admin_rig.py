"""What the admin API's tests share."""

import json
from contextlib import asynccontextmanager

import grpc
import pytest

from controlplane.admin.v1.fleet_pb2_grpc import FleetServiceStub
from tests.support.sandbox import manifests as m
from tests.support.sandbox import process, tools

BACKEND = "192.0.2.60"


def plugin(name, kind="rate-limiting", **fields):
    fields = fields or {"config": {"minute": 5}}
    return m.resource("configuration.konghq.com/v1", "KongPlugin", name, plugin=kind, **fields)


def shop():
    """Served but for `orphan`, whose plugin is missing."""
    return [
        m.ingress_class(),
        m.gateway_class(),
        m.gateway("gw"),
        m.backend("web", BACKEND),
        plugin("limit"),
        m.ingress("front", "web", host="shop.test"),
        m.httproute(
            "cart", "web", hostnames=["shop.test"], path="/cart", annotations={"konghq.com/plugins": "limit"}
        ),
        m.ingress("orphan", "web", host="orphan.test", annotations={"konghq.com/plugins": "missing"}),
    ]


@asynccontextmanager
async def client(gate):
    async with grpc.aio.insecure_channel(gate.grpc_address) as channel:
        yield FleetServiceStub(channel)


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as error:
        await (call.read() if hasattr(call, "read") else call)
    return error.value.code().name, error.value.details()


async def grpcurl(address, *arguments, flags=("-plaintext",), check=True):
    return await process.run(tools.path("grpcurl"), *flags, address, *arguments, check=check)


async def grpcurl_json(address, method):
    return json.loads((await grpcurl(address, method)).stdout)
