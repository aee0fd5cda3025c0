"""The cluster as translation sees it, and the memory that makes translation incremental.

A computation is a pure function of a `View` and hashable arguments. The view records what each one looked
up, found or not, and runs it again only when that changes. When a result comes out equal, those who
read it are left alone. A computation may briefly see a stale result of another; it then runs again, so
results hold once `settle` has ended.

An observed computation that may be long is a generator, and `settle` lets its caller in at each yield.
One that sets off many others is interrupted, and started again with their results at hand.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from math import inf
from operator import attrgetter
from types import GeneratorType
from typing import Any, Generic, TypeVar, TypeVarTuple, cast

from controlplane.model.lowering import Lowering
from controlplane.resources.base import Key, OnDemand, Resource
from controlplane.translate.core.facts import REFUSALS
from controlplane.translate.core.options import Options
from controlplane.util.bugs import first_raised_at, place_of

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Args = TypeVarTuple("Args")
Call = tuple[Any, ...]  # A function, then its arguments.
Steps = Generator[None, None, T]

RUNS_IN_A_STEP = 64
_BYTES_IN_A_RUN = 8192  # Reading so much takes about as long as a usual computation.
_FEW_READERS = 4


def finished(steps: Steps[T]) -> T:
    """Run them with no pause."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return cast(T, end.value)


def in_steps(result: T | Steps[T]) -> Steps[T]:
    return cast(T, (yield from result) if isinstance(result, GeneratorType) else result)


class NotYetKnown(Exception):
    """The object exists and its content has not been fetched. Whatever needs it stays as it was."""


class _Interrupted(BaseException):
    """No Exception, so that it passes through computations that make a result of any."""


@dataclass(frozen=True, eq=False)
class Index(Generic[R]):
    """Files each object of a kind under the values that `values` gives for it. Define one at module level."""

    model: type[R]
    values: Callable[["View", R], Iterable[Hashable]]


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception as a result, comparable and free of its traceback."""

    type: type[Exception]
    args: tuple[Any, ...] = field(repr=False)  # They could quote a Secret.
    place: str = field(default="", compare=False)

    @classmethod
    def of(cls, error: Exception) -> "Raised":
        return cls(type(error), error.args, place_of(error))

    def again(self) -> Exception:
        try:
            error = self.type(*self.args)
        except TypeError:  # It takes other arguments than those that it stores.
            error = RuntimeError(self.type.__name__)
        return first_raised_at(self.place, error)


@dataclass(frozen=True, slots=True)
class _Content:
    key: Key


class _Node:
    __slots__ = ("call", "on_result", "reading", "reads", "result")

    def __init__(self, call: Call, on_result: Callable[[Call, Any], None] | None) -> None:
        self.call = call
        self.on_result = on_result  # Set on the nodes that are kept though nothing reads them.
        self.reads: tuple[Hashable, ...] = ()  # Of its last run. A set would be five times the size.
        self.reading: set[Hashable] | None = None  # While it runs.
        self.result: Any = _UNSET


_UNSET = object()


class View:
    def __init__(self, options: Options, lowering: Lowering) -> None:
        self.options = options
        self.lowering = lowering
        self.dialect, self.capabilities = lowering.dialect, lowering.capabilities
        # On-demand objects that something refers to, and those of them that have not been fetched.
        self.wanted: set[Key] = set()
        self.awaited: set[Key] = set()
        self.wanted_edits = 0  # Spares a caller from comparing the whole set after each build.
        self._objects: dict[Key, Resource] = {}
        self._facts: dict[tuple[type, Key], Any] = {}
        self._nodes: dict[Call, _Node] = {}
        # Ordered, so that runs repeat. Most things have few readers, and a tuple is a fifth of a dict's size.
        self._readers: dict[Hashable, tuple[_Node, ...] | dict[_Node, None]] = {}
        # Indexes go first and then shared results, so that their readers rarely run twice.
        self._stale_indexes: dict[_Node, None] = {}
        self._stale_shared: dict[_Node, None] = {}
        self._stale_observed: dict[_Node, None] = {}
        self._unread: list[Call] = []
        self._running: _Node | None = None
        self._runs_left = inf  # Only a step of `settle` is ever interrupted.
        self._bytes_read = 0  # Since a computation last ended.
        self._paused: tuple[_Node, Steps[Any]] | None = None
        self._deferred: dict[Call, None] = {}
        self._indexes: dict[str, list[Index[Any]]] = {}
        self._buckets: dict[tuple[Index[Any], Hashable], set[Key]] = {}
        self._filed: dict[Call, frozenset[Hashable]] = {}

    # For computations.

    def get(self, model: type[R], namespace: str, name: str) -> R | None:
        """Look an object up. Raises `NotYetKnown` for a Secret or ConfigMap that is still to be fetched."""
        key = Key(model.__name__, namespace, name)
        found = self.peek(key)
        if not isinstance(found, model):
            return None  # Or it is unreadable.
        if isinstance(found, OnDemand):
            self._read(_Content(key))
            self.wanted_edits += key not in self.wanted
            self.wanted.add(key)
            if not found.loaded_version:
                self.awaited.add(key)
                raise NotYetKnown(key)
            self.note_reading(sum(map(len, getattr(found, "data", {}).values())))
        return found

    def note_reading(self, length: int) -> None:
        """Of so many bytes, so that a step holds fewer computations if they are long."""
        self._bytes_read += length

    def peek(self, key: Key) -> Resource | None:
        """The object as it is held, even if unreadable or not fetched."""
        self._read(key)
        return self._objects.get(key)

    def keys(self, index: Index[R], value: Hashable) -> list[Key]:
        """Name the objects filed under `value`, without depending on their content."""
        self._open(index)
        self._read((index, value))
        return sorted(self._buckets.get((index, value), ()))

    def select(self, index: Index[R], value: Hashable) -> list[R]:
        """The objects filed under `value`, oldest first."""
        found = [self.get(index.model, key.namespace, key.name) for key in self.keys(index, value)]
        return sorted(filter(None, found), key=attrgetter("seniority"))

    def every(self, model: type[R]) -> list[R]:
        """Every object of a kind, oldest first. For kinds that have few."""
        return self.select(_whole_kind(model), None)

    def derive(self, function: Callable[["View", *Args], T], *args: *Args) -> T:
        """Call `function`, or reuse its result (or exception) while all that it looked up is unchanged."""
        call = (function, *args)
        node = self._nodes.get(call)
        if node is None:
            node = self._nodes[call] = _Node(call, None)
            self._stale_shared[node] = None
        try:
            if node in self._stale_shared:
                self._run(node)
        finally:
            self._read(node.call)
        if isinstance(node.result, Raised):
            raise node.result.again()
        return cast(T, node.result)

    def fact(self, type_: type[T], key: Key) -> T | None:
        """An input that is no Kubernetes object, such as a proxy's rejection."""
        self._read(_token_of(type_, key))
        return self._facts.get((type_, key))

    # For whoever owns the view.

    def apply(self, changes: Mapping[Key, Resource | None]) -> None:
        for key, resource in changes.items():
            if self._objects.get(key) is resource:
                continue
            if resource is None:
                del self._objects[key]
            else:
                self._objects[key] = resource
            self.awaited.discard(key)
            self._invalidate(key)
            for index in self._indexes.get(key.kind, ()):
                call = (_index_values, index, key)
                if resource is None:
                    self._file(call, frozenset())
                    self.forget(call)
                else:
                    self.observe(call, self._file)

    def set_fact(self, type_: type[T], key: Key, value: T | None) -> None:
        if self._facts.get((type_, key)) == value:
            return
        if value is None:
            del self._facts[type_, key]
        else:
            self._facts[type_, key] = value
        self._invalidate(_token_of(type_, key))

    def observe(self, call: Call, on_result: Callable[[Call, Any], None]) -> None:
        """Keep a computation current, and report each new result, which may be a `Raised`."""
        if call not in self._nodes:
            node = self._nodes[call] = _Node(call, on_result)
            self._queue_of(node)[node] = None

    def forget(self, call: Call) -> None:
        if node := self._nodes.pop(call, None):
            self._queue_of(node).pop(node, None)
            self._release(node, node.reads)
            if self._paused and self._paused[0] is node:
                self._paused = None
                self._release(node, (node.reading or set()).difference(node.reads))

    def remembers(self, function: Callable[["View", *Args], Any], *args: *Args) -> bool:
        """Whether some computation derives this."""
        return (function, *args) in self._nodes

    def when_settled(self, function: Callable[[*Args], None], *args: *Args) -> None:
        """Have `settle` call it once no result is stale. It may set facts."""
        self._deferred[function, *args] = None

    def looked_up_by(self, calls: Iterable[Call]) -> set[Key]:
        """The objects that these computations depend on, found or not, be it through others."""
        reached = _reached(calls, lambda token: node.reads if (node := self._nodes.get(token)) else ())
        return {token for token in reached if isinstance(token, Key)}

    def depending_on(self, key: Key) -> set[Call]:
        """The computations that looked the object up, be it through others."""
        return _reached([key], lambda token: (node.call for node in self._readers.get(token, ()))) - {key}

    def close(self) -> None:
        """Drop the computations, which refer back to their owner, so that freeing it needs no collector."""
        for nodes in (self._nodes, self._readers):
            nodes.clear()
        for queue in self._queues:
            queue.clear()
        self._paused, self._deferred = None, {}

    @property
    def stale(self) -> bool:
        return any((*self._queues, self._unread, self._paused, self._deferred))

    def settle(self) -> Iterator[None]:
        """Bring every result up to date, yielding between computations so that a caller can share the CPU."""
        while self.stale:
            if self._paused:
                self._step(self._resume, *self._paused)
                yield
            elif queue := self._stale_indexes or self._stale_shared or self._stale_observed:
                self._step(self._run, queue.popitem()[0])
                yield
            elif self._deferred:
                function, *args = self._deferred.popitem()[0]
                function(*args)
                yield
            elif (call := self._unread.pop()) not in self._readers:
                self.forget(call)

    @property
    def _queues(self) -> tuple[dict[_Node, None], ...]:
        return self._stale_indexes, self._stale_shared, self._stale_observed

    def _queue_of(self, node: _Node) -> dict[_Node, None]:
        if node.on_result is None:
            return self._stale_shared
        return self._stale_indexes if node.call[0] is _index_values else self._stale_observed

    def _step(self, run: Callable[[*Args], None], *args: *Args) -> None:
        self._runs_left = RUNS_IN_A_STEP
        try:
            run(*args)
        except _Interrupted:
            pass
        finally:
            self._runs_left = inf

    def _put_back(self, node: _Node) -> None:
        """It keeps what it has read, so that those results are still there when it starts again."""
        node.reads, node.reading = tuple((node.reading or set()).union(node.reads)), None
        self._queue_of(node)[node] = None

    def _run(self, node: _Node) -> None:
        self._queue_of(node).pop(node, None)
        node.reading = set()
        caller, self._running = self._running, node
        try:
            if self._runs_left <= 0:
                raise _Interrupted
            result = node.call[0](self, *node.call[1:])
        except _Interrupted:
            self._put_back(node)
            raise
        except Exception as error:
            result = Raised.of(error)
        finally:
            self._running = caller
        if isinstance(result, GeneratorType):
            self._resume(node, result)
        else:
            self._finish(node, result)

    def _resume(self, node: _Node, steps: Steps[Any]) -> None:
        self._running, self._paused = node, None
        try:
            next(steps)
        except StopIteration as end:
            result = end.value
        except _Interrupted:
            self._put_back(node)
            raise
        except Exception as error:
            result = Raised.of(error)
        else:
            self._paused = node, steps
            return
        finally:
            self._running = None
        self._finish(node, result)

    def _finish(self, node: _Node, result: Any) -> None:
        self._runs_left -= 1 + self._bytes_read // _BYTES_IN_A_RUN
        self._bytes_read = 0
        reading, node.reading = node.reading or set(), None
        self._release(node, [token for token in node.reads if token not in reading])
        node.reads = tuple(reading)
        if result != node.result:
            node.result = result
            self._invalidate(node.call)
            if node.on_result:
                node.on_result(node.call, result)

    def _read(self, token: Hashable) -> None:
        node = self._running
        if node is None or node.reading is None or token in node.reading:
            return
        node.reading.add(token)
        readers = self._readers.get(token, ())
        if node in readers:
            return
        if isinstance(readers, dict):
            readers[node] = None
        else:
            readers += (node,)
            self._readers[token] = readers if len(readers) <= _FEW_READERS else dict.fromkeys(readers)

    def _release(self, node: _Node, tokens: Iterable[Hashable]) -> None:
        for token in tokens:
            readers = self._readers[token]
            if len(readers) > 1:
                if isinstance(readers, dict):
                    del readers[node]
                else:
                    self._readers[token] = tuple(each for each in readers if each is not node)
                continue
            del self._readers[token]
            if isinstance(token, _Content):
                self.wanted_edits += 1
                self.wanted.discard(token.key)
                self.awaited.discard(token.key)
            elif token in self._nodes:
                self._unread.append(token)

    def _invalidate(self, token: Hashable) -> None:
        for node in self._readers.get(token, ()):
            # A running node is still listed for what it read last time, which it has yet to read again.
            if node.reading is None or token in node.reading:
                self._queue_of(node)[node] = None

    def _open(self, index: Index[Any]) -> None:
        kind = index.model.__name__
        if index not in self._indexes.setdefault(kind, []):
            self._indexes[kind].append(index)
            calls = [(_index_values, index, key) for key in self._objects if key.kind == kind]
            for call in calls:
                self.observe(call, self._file)
            for call in calls:
                self._run(self._nodes[call])

    def _file(self, call: Call, values: frozenset[Hashable] | Raised) -> None:
        if isinstance(values, Raised):
            if values.type is NotYetKnown:
                return
            values = frozenset()
        _, index, key = call
        for value in values ^ self._filed.pop(call, frozenset()):
            bucket = self._buckets.setdefault((index, value), set())
            bucket ^= {key}
            if not bucket:
                del self._buckets[index, value]
            self._invalidate((index, value))
        if values:
            self._filed[call] = values


def _token_of(fact_type: type, key: Key) -> Hashable:
    """A refusal counts as a change of its object, which saves each route a record of five lookups."""
    return key if fact_type in REFUSALS else (fact_type, key)


def _reached(starts: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> set[Any]:
    reached, queue = set(), list(starts)
    while queue:
        if (token := queue.pop()) not in reached:
            reached.add(token)
            queue += neighbours(token)
    return reached


def _index_values(view: View, index: Index[Any], key: Key) -> frozenset[Hashable]:
    resource = view.peek(key)
    return frozenset(index.values(view, resource) if isinstance(resource, index.model) else ())


@cache
def _whole_kind(model: type[R]) -> Index[R]:
    return Index(model, lambda _view, _resource: (None,))
