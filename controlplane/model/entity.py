"""The things that a config is made of. Routes aside, a fleet has one of each type and name."""

from controlplane.model.backends import Service, Upstream
from controlplane.model.plugins import Consumer, Plugin, Vault
from controlplane.model.routes import Route, StreamRoute
from controlplane.model.tls import CaCertificate, Certificate, HttpsHost, Listener, Sni

Entity = (
    Route
    | StreamRoute
    | Service
    | Upstream
    | Listener
    | HttpsHost
    | Certificate
    | Sni
    | CaCertificate
    | Plugin
    | Consumer
    | Vault
)
