from controlplane.model.backends import Service
from controlplane.model.dialect import Dialect, Listen
from controlplane.model.routes import StreamRoute
from tests.support.gateway_api import Translated, stream_ingress
from tests.support.sandbox import manifests as m


def test_a_tcp_ingress_on_a_port_that_kong_does_not_have_is_told_so():
    dialect = Dialect("kong", "expressions", (3, 9), listens=(Listen(9000, "tcp"),))
    result = Translated(m.service("a"), stream_ingress("TCPIngress", "i", 9001, "a"), dialect=dialect)
    assert "port 9001" in result.outcome("TCPIngress", "i").faults[0].message
    assert result.entities(StreamRoute) == []


def test_an_ingress_and_a_tcp_ingress_can_share_a_backend():
    result = Translated(m.service("a"), m.ingress("web", "a"), stream_ingress("TCPIngress", "i", 9000, "a"))
    assert [(each.name, each.protocol) for each in result.entities(Service)] == [
        ("app.a.80", "http"),
        ("app.a.80.tcp", "tcp"),
    ]
