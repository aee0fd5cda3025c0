from controlplane.resources.base import Key
from controlplane.status.agenda import OLDEST_EVERY, Agenda


def key(name):
    return Key("Ingress", "ns", str(name))


async def test_a_fresh_change_goes_ahead_of_a_backlog():
    agenda = Agenda()
    for number in range(100):
        agenda.add(key(number))
    agenda.add(key("fresh"))
    agenda.add_to_backlog(key("sweep"))
    assert await agenda.take() == key("fresh")


async def test_steady_fresh_changes_do_not_starve_the_backlog():
    agenda, taken = Agenda(), []
    agenda.add_to_backlog(key("old"))
    for number in range(OLDEST_EVERY):
        agenda.add(key(number))
        taken.append(await agenda.take())
    assert key("old") in taken


async def test_an_object_changed_while_being_written_is_taken_again_afterwards():
    agenda = Agenda()
    agenda.add(key("a"))
    await agenda.take()
    agenda.add(key("a"))
    agenda.add_to_backlog(key("b"))
    assert await agenda.take() == key("b")
    agenda.done(key("a"))
    assert await agenda.take() == key("a")
