from controlplane.resources.base import Key
from controlplane.status.work_queue import OLDEST_EVERY, WorkQueue


def key(name):
    return Key("Ingress", "ns", str(name))


async def test_a_fresh_change_goes_ahead_of_a_backlog():
    work_queue = WorkQueue()
    for number in range(100):
        work_queue.add(key(number))
    work_queue.add(key("fresh"))
    work_queue.add_to_backlog(key("sweep"))
    assert await work_queue.take() == key("fresh")


async def test_steady_fresh_changes_do_not_starve_the_backlog():
    work_queue, taken = WorkQueue(), []
    work_queue.add_to_backlog(key("old"))
    for number in range(OLDEST_EVERY):
        work_queue.add(key(number))
        taken.append(await work_queue.take())
    assert key("old") in taken


async def test_an_object_changed_while_being_written_is_taken_again_afterwards():
    work_queue = WorkQueue()
    work_queue.add(key("a"))
    await work_queue.take()
    work_queue.add(key("a"))
    work_queue.add_to_backlog(key("b"))
    assert await work_queue.take() == key("b")
    work_queue.done(key("a"))
    assert await work_queue.take() == key("a")
