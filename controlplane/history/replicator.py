"""Keeps a copy of the leader's history in Redis. Nothing waits for this task.

A new leader reads the copy, merges it with what it saw itself, and writes the result back. From then on it
sends only new entries, and checks a part of the copy at a time. Whatever goes wrong, it starts over.
"""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

import structlog
from prometheus_client import REGISTRY
from redis.exceptions import RedisError, ResponseError, WatchError

from controlplane.history import metrics, redis_client
from controlplane.history.log import Log, LogEntry
from controlplane.history.redis_format import Keys, Stored, decode, encode, field_of
from controlplane.history.redis_options import RedisOptions
from controlplane.history.versions import StoredObject

log = structlog.get_logger()

T = TypeVar("T")
BATCH = 500
# Keys that a leader died while filling go away by themselves.
DRAFT_LIFETIME = 600
# How long `fleetgate status` goes on telling of damage that has been repaired.
TELL_OF_DAMAGE_FOR = 600.0


class _Differs(Exception):
    """Redis does not hold what was last written to it."""


class RedisReplicator:
    def __init__(self, history: Log, options: RedisOptions, leads: Callable[[], bool]) -> None:
        self._history, self._options, self._leads = history, options, leads
        self._keys = Keys.under(options.prefix)
        self._saved: list[LogEntry] = []
        self._digests: set[str] = set()
        self._cursor = 0
        self._checks = itertools.count()
        self._outage = ""
        self._damaged_at: float | None = None
        self._wake = asyncio.Event()
        history.on_entry.append(self.wake)

    def wake(self) -> None:
        metrics.REDIS_UNSAVED.set(len(self._unsaved()) if self._leads() else 0)
        self._wake.set()

    def notices(self) -> list[str]:
        if self._outage:
            return [
                f"Redis is unavailable, so the history is in memory alone until it returns: {self._outage}"
            ]
        now = asyncio.get_running_loop().time()
        if self._damaged_at is not None and now - self._damaged_at < TELL_OF_DAMAGE_FOR:
            return ["Redis had lost or damaged some of the history, and was filled again from memory."]
        return []

    async def run(self) -> NoReturn:
        for cause in ("unavailable", "corrupt"):
            metrics.REDIS_ERRORS.labels(cause)
        with contextlib.suppress(ValueError):
            REGISTRY.register(metrics.REDIS_UP)
        while True:
            _stop_if_cancelled()
            try:
                async with redis_client.connect(self._options) as redis:
                    await self._follow(redis)
            except (_Differs, WatchError):
                self._report_damage()
                await asyncio.sleep(self._options.check_interval / 10)
            # Whatever answers at that address, and however the client takes it, pushes must go on.
            except Exception as error:
                self._report_outage(error)
                await asyncio.sleep(self._options.check_interval)

    async def _follow(self, redis: Any) -> NoReturn:
        is_merged = False
        while True:
            _stop_if_cancelled()
            self._wake.clear()
            if not self._leads():
                is_merged = False
                await redis.ping()
            elif is_merged:
                await self._extend(redis)
            else:
                await self._merge(redis)
                await self._rewrite(redis)
                is_merged = True
            if self._outage:
                log.info("Redis is back")
            self._outage = ""
            metrics.REDIS_UP.set(1)
            metrics.REDIS_UNSAVED.set(len(self._unsaved()) if is_merged else 0)
            try:
                async with asyncio.timeout(self._options.check_interval):
                    await self._wake.wait()
            except TimeoutError:
                if is_merged and self._saved and self._leads():
                    await self._check(redis)

    async def _merge(self, redis: Any) -> None:
        keys = self._keys
        try:
            stored = Stored(
                {field: text async for field, text in redis.hscan_iter(keys.objects, count=BATCH)},
                {field: digest async for field, digest in redis.hscan_iter(keys.tip, count=BATCH)},
                await redis.lrange(keys.log, 0, -1),
            )
        except ResponseError as error:
            if not _is_wrong_type(error):
                raise
            self._report_damage()
            return
        known = {version.digest: version for version in self._history.versions()}
        theirs, is_damaged = await asyncio.to_thread(decode, stored, known, self._history.limits)
        if is_damaged:
            self._report_damage()
        self._history.merge(theirs)

    async def _rewrite(self, redis: Any) -> None:
        """Fill other keys and rename them, so that a failure halfway loses nothing."""
        entries, tip = list(self._history.entries), dict(self._history.tip.objects)
        texts = dict(self._history.versions())
        suffix = secrets.token_hex(4)
        draft = Keys(*(f"{key}:{suffix}" for key in self._keys))
        digests = ((field_of(key), version.digest) for key, version in tip.items())
        for name, pairs in ((draft.objects, texts.items()), (draft.tip, digests)):
            for batch in _batches(pairs, BATCH):
                await redis.pipeline().hset(name, mapping=dict(batch)).expire(name, DRAFT_LIFETIME).execute()
        for some in _batches(entries, 50):
            await (
                redis.pipeline()
                .rpush(draft.log, *map(encode, some))
                .expire(draft.log, DRAFT_LIFETIME)
                .execute()
            )
        if not self._leads():
            return
        swap = redis.pipeline().unlink(*self._keys)
        for old, new, content in zip(draft, self._keys, (texts, tip, entries), strict=True):
            if content:
                swap.rename(old, new).persist(new)
        await swap.execute()
        self._saved, self._digests = entries, set(texts)

    async def _extend(self, redis: Any) -> None:
        keys, history, fresh = self._keys, self._history, self._unsaved()
        if not fresh:
            return
        entries = list(history.entries)
        if len(fresh) == len(entries):
            await self._rewrite(redis)  # The changes that lead from the copy to these are gone.
            return
        dropped = self._saved[: len(self._saved) + len(fresh) - len(entries)]
        newest = {key: change.after for entry in fresh for key, change in entry.changes.items()}
        added = {
            version.digest: version.text
            for entry in fresh
            for _, version in entry.changes.values()
            if version and version.digest not in self._digests
        }
        unused = {
            before.digest
            for entry in dropped
            for key, (before, _) in entry.changes.items()
            if before and before.digest not in history.past and history.tip.objects.get(key) != before
        }
        async with redis.pipeline() as pipe:
            await pipe.watch(keys.log)
            await _expect(pipe.lindex(keys.log, -1), encode(self._saved[-1]))
            pipe.multi()
            for batch in _batches(added.items(), BATCH):
                pipe.hset(keys.objects, mapping=dict(batch))
            for some in _batches(newest.items(), BATCH):
                if present := {field_of(key): version.digest for key, version in some if version}:
                    pipe.hset(keys.tip, mapping=present)
                if absent := [field_of(key) for key, version in some if not version]:
                    pipe.hdel(keys.tip, *absent)
            if unused:
                pipe.hdel(keys.objects, *unused)
            await pipe.rpush(keys.log, *map(encode, fresh)).ltrim(keys.log, -len(entries), -1).execute()
        self._saved = entries
        self._digests -= unused
        self._digests |= added.keys()

    async def _check(self, redis: Any) -> None:
        keys, index = self._keys, next(self._checks) % len(self._saved)
        sizes = redis.pipeline().hlen(keys.objects).hlen(keys.tip).llen(keys.log).lindex(keys.log, index)
        wanted = [len(self._digests), self._saved[-1].objects, len(self._saved), encode(self._saved[index])]
        await _expect(sizes.execute(), wanted)
        self._cursor, texts = await redis.hscan(keys.objects, self._cursor, count=100)
        if any(digest != StoredObject.of_text(text).digest.encode() for digest, text in texts.items()):
            raise _Differs

    def _unsaved(self) -> list[LogEntry]:
        last = self._saved[-1] if self._saved else None
        return list(itertools.takewhile(lambda each: each is not last, reversed(self._history.entries)))[::-1]

    def _report_damage(self) -> None:
        log.warning("Redis has lost or damaged some of the history, and is filled again")
        metrics.REDIS_ERRORS.labels("corrupt").inc()
        self._damaged_at = asyncio.get_running_loop().time()

    def _report_outage(self, error: Exception) -> None:
        # Redis quotes the command that it refused, and Sentinel's client its connections' settings.
        expected = isinstance(error, RedisError | OSError)
        cause = str(error).partition(" : <")[0].rpartition("caused error: ")[2][:200] if expected else ""
        cause = cause or type(error).__name__
        if not self._outage:
            log.warning("Redis is unavailable, so the history is in memory alone", cause=cause)
        self._outage = cause
        metrics.REDIS_UP.set(0)
        metrics.REDIS_ERRORS.labels("unavailable").inc()


def _stop_if_cancelled() -> None:
    # The client sends through `wait_for`, which on Python 3.11 drops a cancellation that comes as it ends.
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


async def _expect(reply: Any, wanted: object) -> None:
    try:
        if await reply != wanted:
            raise _Differs
    except ResponseError as error:
        raise (_Differs() if _is_wrong_type(error) else error) from None


def _is_wrong_type(error: ResponseError) -> bool:
    return "WRONGTYPE" in str(error)


def _batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        yield batch
