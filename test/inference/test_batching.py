"""Running the network calls of several tasks in shared batches."""

import numpy as np
import pytest

from lcrst_tracker.features.affine_box import AffineBox
from lcrst_tracker.features.frame_sampler import FrameSampler
from lcrst_tracker.features.patch_batch import PatchBatch
from lcrst_tracker.inference.batching import (
    make_completed_task,
    request_inference,
    run_batched,
    run_task,
)
from lcrst_tracker.inference.embeddings import fetch_embeddings


class FakeNetwork:
    """Records each batch as (operation name, inputs)."""

    def __init__(self):
        self.batches = []

    def double_values(self, values):
        self.batches.append(("double", values))
        return [2 * value for value in values]

    def invert_values(self, values):
        self.batches.append(("invert", values))
        return [1 / value for value in values]

    def extract_embeddings(self, crops):
        self.batches.append(("embed", crops))
        return np.mean(crops, axis=(1, 2))


def double_repeatedly(network, value, call_count):
    for _ in range(call_count):
        value = yield from request_inference(network.double_values, value)
    return value


def invert_then_double(network, value):
    inverse = yield from request_inference(network.invert_values, value)
    return (yield from request_inference(network.double_values, inverse))


def raise_after_one_call(network):
    yield from request_inference(network.double_values, 1)
    raise KeyError("raised by the task")


def get_results(outcomes):
    return [outcome.result for outcome in outcomes]


def test_requests_for_the_same_operation_share_a_batch():
    network = FakeNetwork()
    run_batched([double_repeatedly(network, 1, 2), double_repeatedly(network, 10, 3)])
    assert network.batches == [("double", [1, 10]), ("double", [2, 20]), ("double", [40])]


def test_different_operations_and_networks_do_not_share_a_batch():
    network, other_network = FakeNetwork(), FakeNetwork()
    run_batched(
        [
            request_inference(network.double_values, 1),
            request_inference(network.invert_values, 2),
            request_inference(other_network.double_values, 3),
            request_inference(network.double_values, 4),
        ]
    )
    assert network.batches == [("double", [1, 4]), ("invert", [2])]
    assert other_network.batches == [("double", [3])]


def test_batched_results_equal_those_of_run_task():
    def make_tasks():
        network = FakeNetwork()
        return [
            double_repeatedly(network, 3, 4),
            make_completed_task("no network call"),
            invert_then_double(network, 8),
            double_repeatedly(network, 5, 1),
        ]

    expected_results = [run_task(task) for task in make_tasks()]
    assert expected_results == [48, "no network call", 0.25, 10]
    assert get_results(run_batched(make_tasks())) == expected_results


def test_no_tasks_give_no_outcomes():
    assert run_batched([]) == []


def test_exception_in_a_task_ends_only_that_task():
    network = FakeNetwork()
    failed, succeeded = run_batched(
        [raise_after_one_call(network), double_repeatedly(network, 1, 3)]
    )
    assert isinstance(failed.error, KeyError)
    assert (succeeded.result, succeeded.error) == (8, None)


def test_input_that_fails_a_batch_ends_only_its_own_task():
    network = FakeNetwork()
    outcomes = run_batched([invert_then_double(network, value) for value in (2, 0, 4)])
    assert get_results(outcomes) == [1.0, None, 0.5]
    assert [outcome.error is None for outcome in outcomes] == [True, False, True]
    assert isinstance(outcomes[1].error, ZeroDivisionError)


def test_operation_that_returns_too_few_outputs_fails_its_tasks():
    def drop_outputs(values):
        return []

    outcomes = run_batched([request_inference(drop_outputs, value) for value in (1, 2)])
    assert all(isinstance(outcome.error, ValueError) for outcome in outcomes)


def test_run_task_propagates_the_exception_of_an_operation():
    with pytest.raises(ZeroDivisionError):
        run_task(invert_then_double(FakeNetwork(), 0))


def test_fetched_embeddings_are_batched_and_then_cached():
    network = FakeNetwork()
    image = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    sampler = FrameSampler(image, extract_embeddings=network.extract_embeddings)
    boxes = [AffineBox(20, 30, 16, 24), AffineBox(60, 30, 16, 24)]
    batches = [PatchBatch(sampler, [box]) for box in boxes]

    run_batched([fetch_embeddings(batch) for batch in batches])
    run_task(fetch_embeddings(batches[0]))
    embeddings = np.concatenate([batch.embeddings for batch in batches])
    assert [len(crops) for _, crops in network.batches] == [2]
    np.testing.assert_array_equal(embeddings, PatchBatch(sampler, boxes).embeddings)
