"""Runs the network calls of several targets in batches.

Code that needs a network is written as an `InferenceTask`: a generator that suspends at each
network call. `run_batched` advances the tasks of all targets to their next call, and passes the
inputs of equal calls to the network together:

    def compute_similarity(crop: np.ndarray) -> InferenceTask[float]:
        embedding = yield from request_inference(network.extract_embeddings, crop)
        return float(embedding @ template)
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

InputT = TypeVar("InputT")
ResultT = TypeVar("ResultT")


class InferenceRequest(NamedTuple):
    # Maps a list of inputs to as many outputs. Requests with equal operations share a batch, so
    # this is normally a bound method of a network that all targets share.
    operation: Callable[[list[Any]], Any]
    input: Any


InferenceTask = Generator[InferenceRequest, Any, ResultT]


@dataclass
class TaskOutcome(Generic[ResultT]):
    """Holds the task's return value, or else the exception that it or its network call raised."""

    result: ResultT | None = None
    error: Exception | None = None
    seconds: float = 0.0  # in the task's own code, plus its fraction of each batch


def request_inference(operation: Callable[[list[InputT]], Any], item: InputT) -> InferenceTask[Any]:
    """Suspend the calling task, and return the output of `operation` for `item`."""
    return (yield InferenceRequest(operation, item))


def make_completed_task(result: ResultT) -> InferenceTask[ResultT]:
    """Wrap a `result` that needs no network call."""
    yield from ()
    return result


def run_task(task: InferenceTask[ResultT]) -> ResultT:
    """Run one task with batches of size 1, and return its result. Exceptions propagate."""
    output = None
    while True:
        try:
            request = task.send(output)
        except StopIteration as stop:
            return stop.value
        output = request.operation([request.input])[0]


def run_batched(tasks: Sequence[InferenceTask[ResultT]]) -> list[TaskOutcome[ResultT]]:
    """Run the tasks to completion, and return their outcomes in the same order.

    An exception ends only the task that caused it.
    """
    outcomes: list[TaskOutcome[ResultT]] = [TaskOutcome() for _ in tasks]
    outputs: dict[int, Any] = dict.fromkeys(range(len(tasks)))  # by index of an unfinished task
    while outputs:
        batches: defaultdict[Callable, dict[int, Any]] = defaultdict(dict)
        for index, output in outputs.items():
            if request := _resume_task(tasks[index], output, outcomes[index]):
                batches[request.operation][index] = request.input
        outputs = {}
        for operation, inputs in batches.items():
            outputs |= _run_batch(operation, inputs, outcomes)
    return outcomes


def _resume_task(
    task: InferenceTask[ResultT], output: Any, outcome: TaskOutcome[ResultT]
) -> InferenceRequest | None:
    """Return the task's next request, or None if it has finished."""
    start_time = time.perf_counter()
    try:
        return task.send(output)
    except StopIteration as stop:
        outcome.result = stop.value
    except Exception as error:
        outcome.error = error
    finally:
        outcome.seconds += time.perf_counter() - start_time
    return None


def _run_batch(
    operation: Callable[[list[Any]], Any], inputs: dict[int, Any], outcomes: list[TaskOutcome]
) -> dict[int, Any]:
    """Return the outputs by task index, omitting the tasks whose input made `operation` fail."""
    start_time = time.perf_counter()
    try:
        outputs = dict(zip(inputs, operation(list(inputs.values())), strict=True))
    except Exception as error:
        outputs = {}
        for index, item in inputs.items():
            if len(inputs) == 1:
                outcomes[index].error = error
            else:
                outputs |= _run_batch(operation, {index: item}, outcomes)
        return outputs
    seconds_per_task = (time.perf_counter() - start_time) / len(inputs)
    for index in inputs:
        outcomes[index].seconds += seconds_per_task
    return outputs
