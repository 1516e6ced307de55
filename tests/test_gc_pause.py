import gc
import weakref

from rewrite import gc_pause


class Node:
    pass


def test_the_collector_is_left_as_it_was():
    with gc_pause.paused():
        with gc_pause.paused():
            pass
        assert not gc.isenabled()
    assert gc.isenabled()
    assert not gc.get_freeze_count()


def test_large_garbage_does_not_pile_up():
    def make():
        with gc_pause.paused():
            node = Node()
            node.loop = [[node] for _ in range(400_000)]
        return weakref.ref(node)

    first, *_ = [make() for _ in range(5)]
    assert first() is None
