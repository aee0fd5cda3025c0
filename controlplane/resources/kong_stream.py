"""Kong's TCP and UDP ingresses."""

from controlplane.resources.base import Resource


class TCPIngress(Resource):
    pass


class UDPIngress(Resource):
    pass
