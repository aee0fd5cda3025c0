from itertools import pairwise

import pytest

from controlplane.proxies.drivers import ASSUMED, DRIVERS
from controlplane.resources.base import Key, Metadata
from controlplane.resources.core import Secret, Service
from controlplane.translate.core.options import Options
from controlplane.translate.core.view import RUNS_IN_A_STEP, Index, NotYetKnown, Raised, View

BY_TEAM = Index(Service, lambda _, service: [service.metadata.labels.get("team")])


def service(name, **labels):
    return Service(metadata=Metadata(name=name, namespace="ns", labels=labels))


class Observer:
    def __init__(self):
        self.view = View(Options(), DRIVERS["kong"].lowering(ASSUMED["kong"]))
        self.results, self.runs = {}, []

    def watch(self, function, *args):
        def counted(view, *args):
            self.runs.append(args)
            return function(view, *args)

        self.view.observe((counted, *args), lambda call, result: self.results.update({call[1:]: result}))
        return counted, *args

    def change(self, *resources, delete=()):
        """Returns the arguments of the computations that ran."""
        self.runs = []
        self.view.apply({each.key: each for each in resources} | dict.fromkeys(delete))
        list(self.view.settle())
        return self.runs


@pytest.fixture
def observer():
    return Observer()


def team_of(view, name):
    found = view.get(Service, "ns", name)
    return found and found.metadata.labels.get("team")


def test_only_what_looked_an_object_up_runs_again_even_if_it_was_absent(observer):
    observer.watch(team_of, "a")
    observer.watch(team_of, "b")
    observer.change()
    assert observer.change(service("a", team="red"), service("unrelated")) == [("a",)]
    assert observer.results == {("a",): "red", ("b",): None}


def test_an_equal_derived_result_stops_the_change(observer):
    observer.watch(lambda view, name: view.derive(team_of, name), "a")
    observer.change(service("a", team="red"))
    assert observer.change(service("a", team="red", other="label")) == []
    assert observer.change(service("a", team="blue")) == [("a",)]


def test_an_index_follows_objects_between_values(observer):
    for team in ("red", "blue", "green"):
        observer.watch(lambda view, team: [key.name for key in view.keys(BY_TEAM, team)], team)
    observer.change(service("a", team="red"), service("b", team="red"))
    assert sorted(observer.change(service("a", team="blue"))) == [("blue",), ("red",)]
    observer.change(delete=[service("b").key])
    assert observer.results == {("red",): [], ("blue",): ["a"], ("green",): []}


def test_content_is_wanted_only_while_something_reads_it(observer):
    key, metadata = Key("Secret", "ns", "s"), Metadata(name="s", namespace="ns")

    def kind_of_secret(view):
        return view.get(Secret, "ns", "s").type

    call = observer.watch(lambda view: view.derive(kind_of_secret))
    observer.change(Secret(metadata=metadata))
    assert observer.results[()] == Raised(NotYetKnown, (key,))
    assert observer.view.wanted == observer.view.awaited == {key}

    observer.change(Secret(metadata=metadata, loaded_version="1"))
    assert (observer.results[()], observer.view.wanted, observer.view.awaited) == ("Opaque", {key}, set())

    observer.view.forget(call)
    observer.change()
    assert observer.view.wanted == set()


def test_one_that_sets_off_many_others_takes_many_steps_and_repeats_none_of_them(observer):
    names, ran = [f"s{number}" for number in range(10 * RUNS_IN_A_STEP)], []

    def counted_team_of(view, name):
        ran.append(name)
        return team_of(view, name)

    def teams(view):
        return {view.derive(counted_team_of, key.name) for key in view.keys(BY_TEAM, "a")}

    def pausing(view):
        yield
        return view.derive(teams)

    observer.view.apply({each.key: each for each in (service(name, team="a") for name in names)})
    call = observer.watch(pausing)
    so_far = [0, *(len(ran) for _ in observer.view.settle())]
    assert max(after - before for before, after in pairwise(so_far)) <= RUNS_IN_A_STEP
    assert observer.results == {(): {"a"}}
    assert sorted(ran) == sorted(names)

    observer.view.forget(call)
    observer.change()
    observer.watch(pausing)
    observer.change()
    assert len(ran) == 2 * len(names), "nothing is kept once nothing reads it"
