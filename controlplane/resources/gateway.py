"""Gateways, their classes, and what grants or secures references."""

from controlplane.resources.base import Resource


class GatewayClass(Resource):
    pass


class Gateway(Resource):
    pass


class ListenerSet(Resource):
    pass


class ReferenceGrant(Resource):
    pass


class BackendTLSPolicy(Resource):
    pass
