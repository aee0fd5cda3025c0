"""How the admin API is served."""

from dataclasses import dataclass
from pathlib import Path

from controlplane.admin.address import Address
from controlplane.admin.peer_identity import PeerIdentity


@dataclass(frozen=True)
class AdminOptions:
    address: Address | None
    namespace: str  # Of the Lease. Callers' rights are checked in it.
    election_id: str
    cert_file: Path | None = None
    key_file: Path | None = None
    client_ca_file: Path | None = None
    peer: PeerIdentity | None = None
    relay_address: Address | None = None

    @property
    def advertisement(self) -> str:
        """What to put on the Lease while leading."""
        return str(self.peer.advertisement) if self.peer else ""
