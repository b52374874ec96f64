import numpy as np

from tdstream_service.learners.growth import grown


def test_growing_keeps_the_rows_and_fills_the_new_ones():
    assert grown(grown(np.array([[1, 2]]), 2, fill=7), 3).tolist() == [[1, 2], [7, 7], [0, 0]]


def test_growing_a_row_at_a_time_seldom_copies():
    array, copies = np.zeros(0), 0
    for size in range(1, 10_000):
        longer = grown(array, size)
        copies += not np.shares_memory(array, longer)
        array = longer
    assert copies < 30


def test_growing_a_view_leaves_the_rest_of_its_array_alone():
    whole = np.arange(10)
    grown(whole[:2], 5)
    assert whole.tolist() == list(range(10))
