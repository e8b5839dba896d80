"""Sends episodes to workers in batches, and yields their outcomes in episode order.

The order makes a result independent of the number of workers. It also keeps early stopping
unbiased: the episodes that finish first would mostly be successes.
"""

from __future__ import annotations

import functools
import json
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass

from adaptive_robot.errors import InputError
from adaptive_robot.validation.case import Case, Requirement
from adaptive_robot.validation.episode import Outcome, derive_episode_seed, play_case_episode
from adaptive_robot.validation.provenance import compute_package_digest, compute_plugin_digest
from adaptive_robot.validation.workers import WorkerPool, WorkersLostError

_TARGET_BATCH_SECONDS = 0.25
_POLL_INTERVAL_SECONDS = 0.1
_MAX_RUNNING_BATCHES_PER_WORKER = 2
_MAX_QUEUED_BATCHES_PER_WORKER = 32

# The cases of the study, in a forked worker. It stays empty in all other processes.
_inherited_cases: list[Case] = []


@dataclass(frozen=True, kw_only=True)
class _Batch:
    """A worker's task: some episodes, each to be played in every case.

    Attributes:
        cases: The indices of inherited cases for a forked worker, or else the cases as JSON.
        study_seed: The seed from which the episodes' seeds are derived.
        episode_indices: The episodes to play.
        pending_requirements: The requirements that have no recorded counterexample yet.
        package_digest: The digest of the sender's copy of this package.
        plugin_digest: The digest of the custom domains and planners when the series started.
    """

    cases: range | str
    study_seed: int
    episode_indices: range
    pending_requirements: frozenset[Requirement]
    package_digest: str
    plugin_digest: str


@dataclass(frozen=True)
class _BatchResult:
    """A batch's outcomes, by episode and case. They end at the first episode with an ``error``."""

    outcomes: list[list[Outcome]]
    elapsed_seconds: float = 0.0
    error: InputError | None = None


def inherit_cases(cases: Sequence[Case]) -> None:
    """Register a study's loaded ``cases`` in a forked worker, which then loads no scenario."""
    _inherited_cases[:] = cases


def dispatch_episodes(
    pool: WorkerPool,
    cases: Sequence[Case],
    *,
    first_case_index: int,
    study_seed: int,
    episode_count: int,
    get_pending_requirements: Callable[[], frozenset[Requirement]],
    stop_event: threading.Event,
) -> Iterator[list[Outcome]]:
    """Yield each episode's outcomes, one for each case, in episode order.

    Args:
        pool: The workers. Forked workers must have called ``inherit_cases``.
        cases: Consecutive cases of a study.
        first_case_index: The index of ``cases[0]`` in the study.
        study_seed: The seed from which the episodes' seeds are derived.
        episode_count: The number of episodes to play.
        get_pending_requirements: Returns the requirements to record a counterexample for.
        stop_event: Ends the iteration early when it is set.

    Raises:
        InputError: An instance is invalid, or a worker has different code.
        WorkersLostError: A local worker died, or the cluster was lost.
    """
    case_indices = range(first_case_index, first_case_index + len(cases))
    create_batch = functools.partial(
        _Batch,
        cases=case_indices if pool.is_forked else json.dumps(list(map(Case.to_document, cases))),
        study_seed=study_seed,
        package_digest=compute_package_digest(),
        plugin_digest=compute_plugin_digest(case.document for case in cases),
    )
    queue = deque[futures.Future[_BatchResult]]()
    sent_count, done_count, total_seconds = 0, 0, 0.0
    try:
        while done_count < episode_count and not stop_event.is_set():
            worker_count = max(pool.count_workers(), 1)
            running = [future for future in queue if not future.done()]
            if (
                sent_count < episode_count
                and len(running) < _MAX_RUNNING_BATCHES_PER_WORKER * worker_count
                and len(queue) < _MAX_QUEUED_BATCHES_PER_WORKER * worker_count
            ):
                # Batches are small at the start, since a test may stop early, and at the end, so
                # that the workers finish together.
                max_size = min(done_count, episode_count - sent_count) // (4 * worker_count)
                target_size = int(_TARGET_BATCH_SECONDS * done_count / (total_seconds or 1))
                batch_size = max(min(max_size, target_size), 1)
                batch = create_batch(
                    episode_indices=range(sent_count, sent_count + batch_size),
                    pending_requirements=get_pending_requirements(),
                )
                queue.append(pool.executor.submit(_play_batch, batch))
                sent_count += batch_size
            elif queue[0] in running:
                futures.wait(running, _POLL_INTERVAL_SECONDS, futures.FIRST_COMPLETED)
            else:
                result = queue.popleft().result()
                yield from result.outcomes
                if result.error:
                    raise result.error
                done_count += len(result.outcomes)
                total_seconds += result.elapsed_seconds
    except futures.BrokenExecutor:
        raise WorkersLostError("a worker died, perhaps for lack of memory") from None
    except pool.loss_errors as error:
        raise WorkersLostError(f"the cluster was lost ({type(error).__name__})") from None


def _play_batch(batch: _Batch) -> _BatchResult:
    """Play ``batch``. This runs on a worker."""
    if batch.package_digest != compute_package_digest():
        message = "a worker has another version of adaptive_robot; install the same on all machines"
        return _BatchResult([], error=InputError(message))
    if isinstance(batch.cases, str):
        cases = _load_cases(batch.cases)
    else:
        cases = [_inherited_cases[index] for index in batch.cases]
    pending = set(batch.pending_requirements)
    outcomes: list[list[Outcome]] = []
    start_time = time.perf_counter()
    for episode_index in batch.episode_indices:
        seed = derive_episode_seed(batch.study_seed, episode_index)
        try:
            outcomes.append([play_case_episode(case, seed, pending) for case in cases])
        except InputError as error:
            error.file = f"the instance of seed {seed}"
            return _BatchResult(outcomes, error=error)
        values = outcomes[-1][0].property_values
        pending -= {requirement for requirement in pending if requirement.is_counterexample(values)}
    if batch.plugin_digest != compute_plugin_digest(case.document for case in cases):
        message = "the domain or the planner was edited during the study, or differs on a worker"
        return _BatchResult([], error=InputError(message))
    return _BatchResult(outcomes, time.perf_counter() - start_time)


@functools.lru_cache(maxsize=4)
def _load_cases(cases_json: str) -> list[Case]:
    return [Case.from_document(document) for document in json.loads(cases_json)]
