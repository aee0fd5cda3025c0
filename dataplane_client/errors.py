"""What can go wrong with a proxy, by whose fault it is.

Proxies repeat a config's secrets in their replies. No error here holds a reply, so all are safe to log.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

MAX_CAUSES_SHOWN = 3


@dataclass(frozen=True, slots=True)
class FieldError:
    field: str  # A dotted path, with list positions from 1. Empty when it is about the whole entity.
    message: str
    # As the proxy put it, secrets included. Kept only with `ClientOptions.keep_verbatim_errors`.
    verbatim: "FieldError | None" = dataclasses.field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


@dataclass(frozen=True, slots=True)
class BlamedEntity:
    type: str  # As the proxy names it: "route", "plugin", "keyauth_credential".
    id: str = ""
    name: str = ""
    tags: tuple[str, ...] = ()
    errors: tuple[FieldError, ...] = ()

    def __str__(self) -> str:
        label = f"{self.type} {self.name or self.id}".strip()
        # Below the first step, field names are the config's own text, and may have come from a secret.
        shown = self.errors[:MAX_CAUSES_SHOWN]
        causes = [str(FieldError(error.field.partition(".")[0], error.message)) for error in shown]
        if len(self.errors) > len(shown):
            causes.append(f"{len(self.errors) - len(shown):,} more")
        return f"{label}: {'; '.join(causes)}"


class ProxyError(Exception):
    """The base of every error that a client raises."""


class ConfigRejected(ProxyError):
    """The config is at fault, and the proxy keeps the one it had. `entities` may be empty."""

    def __init__(self, message: str, entities: Iterable[BlamedEntity] = ()) -> None:
        self.entities = tuple(entities)
        causes = [str(entity) for entity in self.entities[:MAX_CAUSES_SHOWN]]
        if len(self.entities) > MAX_CAUSES_SHOWN:
            causes.append(f"{len(self.entities) - MAX_CAUSES_SHOWN} more")
        super().__init__(f"{message} ({' | '.join(causes)})" if causes else message)


class ConfigTooLarge(ProxyError):
    """The config is past one of the proxy's size limits. No entity is at fault."""


class DeltaRefused(ProxyError):
    """Nothing of the delta was stored. `reason` is "base", "invalid", "size" or "protocol"."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(f"the delta was refused: {message}")
        self.reason = reason


class ProxyBusy(ProxyError):
    """The proxy did not take the request, and asks to be left alone for `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ProxyUnreachable(ProxyError):
    """No answer came, or access was denied. If `maybe_delivered`, the request may yet take effect."""

    def __init__(self, message: str, *, maybe_delivered: bool = False) -> None:
        super().__init__(message)
        self.maybe_delivered = maybe_delivered


class ProxyServerError(ProxyError):
    """The proxy failed on the request. Some invalid plugin configs make Kong do so every time."""


class ProxyIncompatible(ProxyError):
    """What answers is not a proxy that this client can configure."""
