"""What manifests would do to the live fleet, as a message."""

from collections.abc import Iterable, Iterator

import orjson
from grpc import StatusCode

from controlplane.admin import differences
from controlplane.admin.calls import Refusal
from controlplane.admin.explain import reference
from controlplane.admin.v1 import history_pb2 as pb
from controlplane.engine.engine import Engine
from controlplane.history.versions import Change, StoredObject, text_of
from controlplane.release.preview import preview
from controlplane.resources.base import Key, Resource, Unreadable
from controlplane.resources.core import Service
from controlplane.resources.kinds import BY_NAME, parse
from controlplane.translate.core.outcome import Effect, Problem
from controlplane.util.tasks import exhaust


async def of_manifests(engine: Engine, manifests: Iterable[str]) -> pb.PreviewResponse:
    objects, changes = dict(engine.builder.objects), dict[Key, Change]()

    def apply() -> Iterator[None]:
        for number, text in enumerate(manifests, start=1):
            given = _read(text, number)
            today = objects.get(given.key)
            objects[given.key] = _as_applied(given, today)
            change = Change(_version(today), _version(objects[given.key]))
            if change.before != change.after:
                changes[given.key] = change
            yield

    await exhaust(apply())
    if not changes:
        return pb.PreviewResponse()
    result = await preview(engine.selector, list(objects), objects.get)
    problems: set[tuple[Key, bool, str]] = set()
    for outcomes in result.outcomes.values():
        for key, outcome in outcomes.items():
            problems.update(
                (key, problem.effect is not Effect.WARNING, problem.message)
                for problem in outcome.problems
                if key in changes or problem not in _problems_today(engine, key)
            )
    caveats = [
        f"{key} is not in use yet, so what would use it is not checked." for key in sorted(result.unfetched)
    ]
    return pb.PreviewResponse(
        changes=await differences.described(changes),
        problems=[
            pb.Finding(ref=reference(key), breaks=it, cause=cause) for key, it, cause in sorted(problems)
        ],
        plugin_losses=differences.losses(each for each in result.losses if not result.unfetched),
        caveats=caveats,
    )


def _problems_today(engine: Engine, key: Key) -> list[Problem]:
    return [problem for outcome in engine.builder.outcomes(key).values() for problem in outcome.problems]


def _read(text: str, number: int) -> Resource:
    try:
        manifest = orjson.loads(text)
        kind = BY_NAME[manifest["kind"]]
        resource = None if kind.on_demand else parse(kind, manifest)
    except (ValueError, LookupError, TypeError):
        message = f"Manifest {number} is not JSON for an object of a kind that Fleetgate reads."
        raise Refusal(StatusCode.INVALID_ARGUMENT, message) from None
    if resource is None:
        raise Refusal(
            StatusCode.INVALID_ARGUMENT, f"Manifest {number} is a {kind.kind}, which is not previewed."
        )
    if isinstance(resource, Unreadable):
        raise Refusal(StatusCode.INVALID_ARGUMENT, f"{resource.key} cannot be read: {resource.cause}.")
    return resource


def _as_applied(given: Resource, today: Resource | None) -> Resource:
    """With what the API server would keep of the object that it has."""
    if today is None:
        return given
    applied = given.with_metadata(
        uid=today.metadata.uid, creation_timestamp=today.metadata.creation_timestamp
    )
    if isinstance(applied, Service) and isinstance(today, Service):
        spec = applied.spec.model_copy(update={"cluster_ips": today.spec.cluster_ips})
        return applied.model_copy(update={"spec": spec, "status": today.status})
    return applied


def _version(resource: Resource | None) -> StoredObject | None:
    return StoredObject.of_text(text_of(resource)) if resource else None
