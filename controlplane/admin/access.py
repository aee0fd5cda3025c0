"""Who may call the admin API."""

from collections.abc import Awaitable

import structlog
from cryptography import x509
from grpc import StatusCode

from controlplane.admin.calls import Context, Method, Refusal, header
from controlplane.admin.relay_protocol import audience_for
from controlplane.admin.reviews import Reviews, bearer_token
from controlplane.kube.client import ApiError, ApiUnreachable, Manifest

log = structlog.get_logger()

# No such kind exists. RBAC needs only a name to hang the two rights on.
GROUP, RESOURCE = "fleetgate.io", "fleets"


async def admit_anyone(method: Method, context: Context) -> str:
    """For plain text on loopback, where Kubernetes has already checked the right to port-forward."""
    return "loopback"


class Guard:
    def __init__(self, reviews: Reviews, namespace: str) -> None:
        self._reviews = reviews
        self._namespace = namespace

    async def admit(self, method: Method, context: Context) -> str:
        return await self._authorize(method, self._caller(context))

    async def admit_relayed(self, method: Method, token: str, user: str) -> str:
        """The rights are those of the token's service account. Its audience says who had it made."""
        account = await self._authorize(method, self._account(token, user))
        return f"{user} (as {account.rpartition(':')[2]})"

    async def _authorize(self, method: Method, caller: Awaitable[Manifest]) -> str:
        verb = "update" if method.changes else "get"
        right = {"group": GROUP, "resource": RESOURCE, "verb": verb, "namespace": self._namespace}
        try:
            user = await caller
            allowed = await self._reviews.allows(user, resourceAttributes=right)
        except (ApiError, ApiUnreachable) as error:
            log.warning("Cannot check an admin caller", cause=str(error))
            raise Refusal(
                StatusCode.UNAVAILABLE,
                "Fleetgate cannot check callers with the API server. Its log says why.",
            ) from None
        name: str = user["username"]
        if not allowed:
            log.warning("Admin call refused", method=method.name, caller=name)
            raise Refusal(
                StatusCode.PERMISSION_DENIED,
                f"{name} may not {verb} {RESOURCE}.{GROUP} in the namespace {self._namespace}.",
            )
        return name

    async def _caller(self, context: Context) -> Manifest:
        return _certified_user(context) or await self._token_user(context)

    async def _account(self, token: str, user: str) -> Manifest:
        if not (token and token.isascii() and user and user.isprintable()):
            raise Refusal(StatusCode.UNAUTHENTICATED, "This port needs a token that was made for Fleetgate.")
        if account := await self._reviews.user_for(audience_for(user), token):
            return account
        raise Refusal(
            StatusCode.UNAUTHENTICATED, "The token was not made for this user's calls to Fleetgate."
        )

    async def _token_user(self, context: Context) -> Manifest:
        token = bearer_token(header(context, "authorization"))
        if not token:
            raise Refusal(StatusCode.UNAUTHENTICATED, "This address needs a Kubernetes token.")
        user = await self._reviews.user_of(token)
        if user is None:
            raise Refusal(StatusCode.UNAUTHENTICATED, "The API server does not accept this token.")
        return user


def _certified_user(context: Context) -> Manifest | None:
    """As Kubernetes reads a client certificate: the common name is the user, the organisations its groups."""
    pem = next(iter(context.auth_context().get("x509_pem_cert", ())), None)
    if pem is None:
        return None
    subject = x509.load_pem_x509_certificate(pem).subject
    names, groups = (
        [attribute.value for attribute in subject.get_attributes_for_oid(oid)]
        for oid in (x509.NameOID.COMMON_NAME, x509.NameOID.ORGANIZATION_NAME)
    )
    if not names:
        raise Refusal(StatusCode.UNAUTHENTICATED, "The client certificate has no common name.")
    return {"username": names[0], "groups": [*groups, "system:authenticated"]}
