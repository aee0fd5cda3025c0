"""The admission webhook, from its flags."""

from pathlib import Path

from controlplane.admin.address import Address
from controlplane.admission.reviewer import Reviewer
from controlplane.admission.schemas import Schemas
from controlplane.admission.server import serve_webhook
from controlplane.app.settings.settings import Settings
from controlplane.engine.engine import Engine
from controlplane.fleet.connector import Connector
from controlplane.kube.client import Api

# Where Kong's chart mounts the certificate, without saying so in a flag.
DEFAULT_FOLDER = Path("/admission-webhook")


async def run_webhook(
    address: Address, settings: Settings, engine: Engine, api: Api, connector: Connector
) -> None:
    await serve_webhook(
        address,
        settings.admission_webhook_cert or settings.admission_webhook_cert_file or DEFAULT_FOLDER / "tls.crt",
        settings.admission_webhook_key or settings.admission_webhook_key_file or DEFAULT_FOLDER / "tls.key",
        Reviewer(engine, api, Schemas(engine.fleets, connector)),
    )
