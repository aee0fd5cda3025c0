"""Ingress and its class."""

from controlplane.resources.base import Resource


class Ingress(Resource):
    pass


class IngressClass(Resource):
    pass
