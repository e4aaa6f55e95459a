"""Small classifiers, fitted by scikit-learn and kept as plain arrays so that none needs pickle."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from dcenode.models.methods.base import Arrays, Flags, Rows, Scores, balanced_weights

_LEAF = -1
_LEAST_SPREAD = 1e-6


def fit_logistic(rows: Rows, malignant: Flags, c: float) -> Arrays:
    scale = fit_scale(rows)
    head = LogisticRegression(C=c, solver="newton-cholesky")
    head.fit(scaled(scale, rows), malignant, sample_weight=balanced_weights(malignant))
    return {"coefficients": head.coef_[0], "intercept": head.intercept_, **scale}


def logistic_scores(state: Arrays, rows: Rows) -> Scores:
    return np.asarray(expit(scaled(state, rows) @ state["coefficients"] + state["intercept"]))


def fit_bayes(rows: Rows, malignant: Flags) -> Arrays:
    """Gaussian naive Bayes with equal priors."""
    scale = fit_scale(rows)
    head = GaussianNB().fit(scaled(scale, rows), malignant)
    return {"means": head.theta_, "variances": head.var_ + _LEAST_SPREAD, **scale}


def bayes_scores(state: Arrays, rows: Rows) -> Scores:
    offsets = scaled(state, rows)[:, None] - state["means"]
    surprise = (offsets**2 / state["variances"] + np.log(state["variances"])).sum(axis=2) / 2
    return np.asarray(expit(surprise[:, 0] - surprise[:, 1]))


def fit_tree(rows: Rows, malignant: Flags, min_leaf: int, seed: int) -> Arrays:
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=min_leaf, random_state=seed)
    return tree_arrays([tree.fit(rows, malignant, sample_weight=balanced_weights(malignant))])


def fit_forest(rows: Rows, malignant: Flags, trees: int, seed: int) -> Arrays:
    forest = RandomForestClassifier(trees, max_features="sqrt", random_state=seed)
    forest.fit(rows, malignant, sample_weight=balanced_weights(malignant))
    return tree_arrays(forest.estimators_)


def tree_arrays(estimators: Sequence[Any]) -> Arrays:
    """All the trees' nodes in one table. A leaf is its own child."""
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs == _LEAF, np.arange(len(pairs))[:, None], pairs))
    shares = np.concatenate([tree.value[:, 0] for tree in trees])
    return {
        "roots": roots,
        "children": np.concatenate(children),
        "depth": np.array(max(tree.max_depth for tree in trees)),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "malignant_share": shares[:, 1] / shares.sum(axis=1),
    }


def tree_scores(state: Arrays, rows: Rows) -> Scores:
    values = rows.astype(np.float32)  # as scikit-learn compared them
    nodes = np.tile(state["roots"], (len(rows), 1))
    for _ in range(int(state["depth"])):
        tested = np.take_along_axis(values, state["feature"][nodes], axis=1)
        nodes = state["children"][nodes, (tested > state["threshold"][nodes]).astype(np.intp)]
    return np.asarray(state["malignant_share"][nodes].mean(axis=1))


def fit_scale(rows: Rows) -> Arrays:
    spread = rows.std(axis=0)
    return {"centre": rows.mean(axis=0), "spread": np.where(spread > _LEAST_SPREAD, spread, 1)}


def scaled(scale: Arrays, rows: Rows) -> Rows:
    return np.asarray((rows - scale["centre"]) / scale["spread"])
