import itertools
from concurrent.futures import ThreadPoolExecutor

from dryrig.core.batch import Batch, once_per_batch


def test_a_result_lasts_for_one_batch_and_one_set_of_arguments():
    counter = itertools.count()
    read = once_per_batch(lambda *_, **__: next(counter))
    assert [read(), read()] == [0, 1]
    with Batch().joined():
        assert [read(), read("a"), read(), read("a", b=1), read("a")] == [2, 3, 2, 4, 3]
    with Batch().joined():
        assert read() == 5
    assert read() == 6


def test_threads_that_join_a_batch_share_its_results():
    batch, counter = Batch(), itertools.count()
    read = once_per_batch(lambda: next(counter))

    def run(_):
        with batch.joined():
            return read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run, range(20))) == {0}
