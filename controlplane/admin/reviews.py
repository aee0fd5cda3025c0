"""Asks the API server who a token belongs to, and what a user may do."""

import asyncio
import hashlib
from collections import OrderedDict
from typing import Any

import orjson

from controlplane.kube.client import Api, Manifest

# How long an answer is reused, and so how long a withdrawn right lasts.
REMEMBER_SECONDS = 10.0
REMEMBERED = 1024
# Callers that nobody has identified yet must not be able to flood the API server.
REVIEWS_AT_ONCE = 4


class Reviews:
    """Its methods raise ApiError or ApiUnreachable when the API server gives no verdict."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._answers = OrderedDict[bytes, tuple[float, Manifest]]()
        self._slots = asyncio.Semaphore(REVIEWS_AT_ONCE)

    async def user_of(self, token: str) -> Manifest | None:
        status = await self._review("authentication", "TokenReview", {"token": token})
        return status["user"] if status.get("authenticated") else None

    async def user_for(self, audience: str, token: str) -> Manifest | None:
        """Only if the token was made for this audience."""
        status = await self._review(
            "authentication", "TokenReview", {"token": token, "audiences": [audience]}
        )
        # An authenticator that knows nothing of audiences vouches for the token, and names none.
        return (
            status["user"]
            if status.get("authenticated") and audience in status.get("audiences", ())
            else None
        )

    async def allows(self, user: Manifest, **attributes: dict[str, str]) -> bool:
        """Takes `resourceAttributes` or `nonResourceAttributes`."""
        subject: dict[str, Any] = {name: user[name] for name in ("uid", "groups", "extra") if name in user}
        spec: dict[str, Any] = {"user": user["username"], **subject, **attributes}
        return bool((await self._review("authorization", "SubjectAccessReview", spec)).get("allowed"))

    async def _review(self, group: str, kind: str, spec: dict[str, Any]) -> Manifest:
        question = hashlib.sha256(orjson.dumps(spec)).digest()
        now = asyncio.get_running_loop().time()
        while self._answers and (
            len(self._answers) > REMEMBERED or next(iter(self._answers.values()))[0] < now
        ):
            self._answers.popitem(last=False)
        if known := self._answers.get(question):
            return known[1]
        async with self._slots:
            body = {"apiVersion": f"{group}.k8s.io/v1", "kind": kind, "spec": spec}
            reply = await self._api.request("POST", f"/apis/{group}.k8s.io/v1/{kind.lower()}s", body=body)
        status: Manifest = reply.get("status", {})
        self._answers[question] = asyncio.get_running_loop().time() + REMEMBER_SECONDS, status
        return status


def bearer_token(authorization: str) -> str:
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token.isascii() else ""
