"""Runs independent fits through joblib: in this process, on this machine's cores, or on Dask."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config

from dcenode.models.errors import InputError
from dcenode.models.methods.base import Arrays
from dcenode.training.cache import Cache
from dcenode.training.progress import track

# Starting worker processes takes some seconds, which shorter work does not win back.
_WORTH_PROCESSES_S = 10.0
_CLUSTER_TIMEOUT_S = 20


@dataclass(frozen=True, eq=False)
class Batch:
    """Calls of `function(shared, task)`, each under the key that its result is cached by."""

    title: str
    function: Callable[[Any, Any], Arrays]
    shared: Any
    tasks: Mapping[str, Any]
    task_s: float  # an estimate
    on_gpu: bool = False
    in_threads: bool = False


@dataclass(frozen=True)
class Workers:
    jobs: int = 1
    cluster: bool = False

    def count_for(self, batch: Batch) -> int:
        brief = not batch.in_threads and batch.task_s * len(batch.tasks) < _WORTH_PROCESSES_S
        if not self.cluster and (brief or batch.on_gpu):
            return 1
        return max(1, min(self.jobs, len(batch.tasks)))

    def run(self, batch: Batch, cache: Cache) -> dict[str, Arrays]:
        """Each result is cached as it arrives, so an interruption loses only the running tasks."""
        if not batch.tasks:
            return {}
        if self.cluster:
            backend = parallel_config("dask", n_jobs=-1, scatter=[batch.shared])
        else:
            jobs = self.jobs if self.count_for(batch) > 1 else 1
            backend = parallel_config("threading" if batch.in_threads else "loky", n_jobs=jobs)
        results = {}
        with backend:
            finished = Parallel(return_as="generator_unordered")(
                delayed(_keyed)(key, batch.function, batch.shared, task)
                for key, task in batch.tasks.items()
            )
            for key, result in track(finished, len(batch.tasks), batch.title):
                cache.put(key, result)
                results[key] = result
        return results


@contextmanager
def open_workers(jobs: int | None, cluster: str | None) -> Iterator[Workers]:
    if cluster is None:
        yield Workers(jobs or cpu_count())
        return
    with _connect(cluster) as client:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_TIMEOUT_S)
        except TimeoutError as error:
            raise InputError(f"the Dask cluster at {cluster} has no workers") from error
        found = client.run(version, "dcenode", on_error="return").values()
        if any(theirs != version("dcenode") for theirs in found):
            raise InputError(f"every worker at {cluster} needs dcenode {version('dcenode')}")
        yield Workers(sum(client.nthreads().values()), cluster=True)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask: pip install 'dcenode[dask]'") from error
    try:
        return Client(address, timeout=_CLUSTER_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error


def _keyed(
    key: str, function: Callable[[Any, Any], Arrays], shared: Any, task: Any
) -> tuple[str, Arrays]:
    return key, function(shared, task)
