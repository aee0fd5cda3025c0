"""Kong's custom resources."""

from controlplane.resources.base import Resource


class KongPlugin(Resource):
    pass


class KongClusterPlugin(Resource):
    pass


class KongConsumer(Resource):
    pass


class KongUpstreamPolicy(Resource):
    pass


class KongVault(Resource):
    pass


class IngressClassParameters(Resource):
    pass


class KongConsumerGroup(Resource):
    pass


class KongCustomEntity(Resource):
    pass


class KongIngress(Resource):
    pass


class KongLicense(Resource):
    pass
