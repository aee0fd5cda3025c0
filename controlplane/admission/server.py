"""Speaks AdmissionReview, v1 and v1beta1, which Kong's chart still asks for."""

import asyncio
import traceback
from typing import Any, Literal

import structlog
from aiohttp import web
from prometheus_client import Counter, Histogram
from pydantic import Field, ValidationError

from controlplane.admin.address import Address
from controlplane.admin.http import serve_http
from controlplane.admission.certificate import Certificate, Pem
from controlplane.admission.findings import Findings
from controlplane.admission.reviewer import Reviewer
from controlplane.kube.client import ApiError, ApiUnreachable
from controlplane.resources.base import Frozen, Resource
from controlplane.resources.kinds import BY_NAME, describe, parse

log = structlog.get_logger()

MAX_REVIEW_BYTES = 8 * 2**20  # It holds two versions of an object, and the API server takes 3 MiB of one.
MAX_CHECKS_AT_ONCE = 32
TIME_LIMIT = 5.0  # Half of what the API server waits by default.

REVIEWS = Counter("fleetgate_admission_reviews", "Answers of the webhook, by outcome.", ["outcome"])
DURATION = Histogram("fleetgate_admission_duration_seconds", "Time that the webhook took to answer.")

for _outcome in ("admitted", "refused", "unchecked"):
    REVIEWS.labels(_outcome)
MAX_CAUSES = 10


class GroupKind(Frozen):
    group: str = ""
    kind: str


class Request(Frozen):
    uid: str
    kind: GroupKind
    sub_resource: str = ""
    proposed: dict[str, Any] | None = Field(None, alias="object")
    stored: dict[str, Any] | None = Field(None, alias="oldObject")


class Review(Frozen):
    api_version: Literal["admission.k8s.io/v1", "admission.k8s.io/v1beta1"]
    request: Request


async def serve_webhook(address: Address, certificate: Pem, key: Pem, reviewer: Reviewer) -> None:
    identity = Certificate(certificate, key)
    slots = asyncio.Semaphore(MAX_CHECKS_AT_ONCE)

    async def answer(request: web.Request) -> web.Response:
        try:
            review = Review.model_validate_json(await request.read())
            # The models call back into Python all the time, so the loop gets its turns.
            versions = await asyncio.to_thread(_versions, review.request)
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"This is no AdmissionReview: {describe(error)}") from None
        response: dict[str, Any] = {"uid": review.request.uid, "allowed": True}
        if versions:
            with DURATION.time():
                response |= await _verdict(reviewer, slots, *versions)
        return web.json_response(
            {"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response}
        )

    routes = [web.post("/{any:.*}", answer)]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(identity.follow(), name="webhook certificate")
        await serve_http("the webhook", address, routes, tls=identity.context, max_body=MAX_REVIEW_BYTES)


def _versions(request: Request) -> tuple[Resource, Resource | None] | None:
    """The proposed and the stored object, or None if there is nothing to check."""
    kind = BY_NAME.get(request.kind.kind)
    if kind is None or kind.group != request.kind.group or request.sub_resource or not request.proposed:
        return None
    proposed = parse(kind, request.proposed)
    stored = parse(kind, request.stored) if request.stored else None
    # Whatever is wrong with an object, its finalizers must come off.
    if proposed == stored or request.proposed["metadata"].get("deletionTimestamp"):
        return None
    return proposed, stored


async def _verdict(
    reviewer: Reviewer, slots: asyncio.Semaphore, proposed: Resource, stored: Resource | None
) -> dict[str, Any]:
    try:
        async with asyncio.timeout(TIME_LIMIT), slots:
            findings = await reviewer.review(proposed, stored)
        outcome = "refused" if findings.errors else "admitted"
    except Exception as error:
        cause = _why_unchecked(error)
        log.warning("Admitting an object unchecked", object=str(proposed.key), cause=cause)
        findings, outcome = Findings(warnings=[f"it is not checked, since {cause}"]), "unchecked"
    REVIEWS.labels(outcome).inc()
    # The API server drops a warning that has a control character.
    warnings = [" ".join(f"{proposed.key}: {each}".split()) for each in findings.warnings[:MAX_CAUSES]]
    if not findings.errors:
        return {"warnings": warnings}
    message = f"{proposed.key}: {'; '.join(findings.errors[:MAX_CAUSES])}"
    return {"allowed": False, "status": {"code": 400, "message": message}, "warnings": warnings}


def _why_unchecked(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"that took over {TIME_LIMIT:g} s"
    if isinstance(error, ApiError | ApiUnreachable):
        return f"what it refers to cannot be read: {error}"
    # A bug of ours must not block a change. Its text could quote a Secret, so name its place.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"Fleetgate failed on it ({type(error).__name__} in {frame.name}, line {frame.lineno})"
