"""Caching, resuming, and running folds elsewhere. None of it may change a score."""

import socket
from dataclasses import replace

import numpy as np
import pytest
from distributed import LocalCluster

from dcenode.models.errors import InputError
from dcenode.models.methods.lbp_top import LbpTop
from dcenode.training.cache import Cache
from dcenode.training.cohort import Cohort
from dcenode.training.evaluation import batches, workers
from dcenode.training.evaluation.experiment import Experiment
from dcenode.training.evaluation.run import evaluate


@pytest.fixture(scope="module")
def cohort(phantom_cohort):
    return phantom_cohort(10)


def scores(results):
    return np.array([[row.margins, row.probabilities] for row in results.rows])


def counting(monkeypatch, owner, name, stop_after=None):
    """Records the calls of a function, and interrupts as a user would after some of them."""
    calls, function = [], getattr(owner, name)

    def counted(*arguments):
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_a_stopped_run_goes_on_where_it_was(cohort, tmp_path, monkeypatch, capsys):
    experiments = [Experiment(LbpTop())]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        counting(patch, batches, "run_fold", stop_after=6)
        evaluate(cohort, experiments, cache=Cache(tmp_path))
    folds, features = (
        counting(monkeypatch, batches, "run_fold"),
        counting(monkeypatch, LbpTop, "describe"),
    )
    resumed = evaluate(cohort, experiments, cache=Cache(tmp_path))
    assert (len(folds), len(features)) == (4, 0)
    assert "10 runs, 6 done earlier" in capsys.readouterr().err
    np.testing.assert_array_equal(scores(resumed), scores(evaluate(cohort, experiments)))


@pytest.mark.parametrize("change", ["label", "pixels", "patient", "setting", "seed", "damage"])
def test_the_cache_never_serves_a_stale_result(cohort, tmp_path, change):
    experiment, (first, *rest) = Experiment(LbpTop(trees=2), "patient-kfold", 3), cohort.cases
    evaluate(cohort, [experiment], cache=Cache(tmp_path))
    match change:
        case "label":
            first = replace(first, malignant=not first.malignant)
        case "pixels":
            first = replace(first, lesion=replace(first.lesion, signal=-first.lesion.signal))
        case "patient":
            first = replace(first, patient=rest[-1].patient)
        case "setting":
            experiment = replace(experiment, method=LbpTop(trees=3))
        case "damage":
            for path in tmp_path.iterdir():
                path.write_bytes(path.read_bytes()[:-1])
    cached, fresh = (
        evaluate(Cohort((first, *rest)), [experiment], seed=int(change == "seed"), cache=cache)
        for cache in (Cache(tmp_path), Cache())
    )
    np.testing.assert_array_equal(scores(cached), scores(fresh))


def test_too_many_slices_are_refused_before_any_is_described(cohort, quick_method, monkeypatch):
    method = quick_method("cnn-svm")
    monkeypatch.setattr(type(method), "max_rows", 20)
    described = counting(monkeypatch, type(method), "describe")
    with pytest.raises(InputError, match="at most 20 lesion slices"):
        evaluate(cohort, [Experiment(method)])
    assert not described


def test_worker_processes_give_the_same_scores(cohort, quick_method, monkeypatch):
    experiments = [Experiment(quick_method(name)) for name in ("fusion", "cnn-svm", "lbp-top")]
    expected = scores(evaluate(cohort, experiments))
    monkeypatch.setattr(workers, "_WORTH_PROCESSES_S", 0)
    fits_here = counting(monkeypatch, LbpTop, "fit")
    found = scores(evaluate(cohort, experiments, workers=workers.Workers(jobs=2)))
    np.testing.assert_array_equal(found, expected)
    assert len(fits_here) <= 2  # for the estimate


def test_a_dask_cluster_gives_the_same_scores(cohort, quick_method):
    names = ("cnn-svm", "cnn-finetune", "lbp-top")
    experiments = [Experiment(quick_method(name), "patient-kfold", 3) for name in names]
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        workers.open_workers(None, cluster.scheduler_address) as on_cluster,
    ):
        found = scores(evaluate(cohort, experiments, workers=on_cluster))
        assert any("keyed" in name for name in cluster.scheduler.task_prefixes)
    np.testing.assert_allclose(found, scores(evaluate(cohort, experiments)), atol=1e-4)


def test_a_cluster_that_does_not_answer_is_an_error(monkeypatch):
    monkeypatch.setattr(workers, "_CLUSTER_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(InputError, match="no Dask scheduler answers"),
            workers.open_workers(None, address),
        ):
            pass


def test_a_method_that_the_cohort_cannot_support_is_named_and_the_rest_go_on(cohort, quick_method):
    two_phases = Cohort(
        tuple(
            replace(case, lesion=replace(case.lesion, signal=case.lesion.signal[:2], times_s=None))
            for case in cohort.cases
        )
    )
    size, curves, lbp = (Experiment(quick_method(name)) for name in ("size", "kinetics", "lbp-top"))
    results = evaluate(two_phases, [size, curves])
    assert [row.method for row in results.rows] == ["size"]
    assert "only one post-contrast phase" in results.not_run["kinetics (LOPO)"]
    with pytest.raises(InputError, match="lbp-top can score none"):
        evaluate(two_phases, [lbp, size])
