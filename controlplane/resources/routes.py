"""Gateway API routes."""

from controlplane.resources.base import Resource


class HTTPRoute(Resource):
    pass


class GRPCRoute(Resource):
    pass


class TLSRoute(Resource):
    pass


class TCPRoute(Resource):
    pass


class UDPRoute(Resource):
    pass
