import numpy as np
import pytest
from scipy import sparse

import kexp
from kexp.core.errors import InputError
from kexp.core.memory import LIMIT_VARIABLE

X = sparse.random_array((40, 4), density=0.6, rng=0).toarray()
Y = X @ [1, -2, 3, 0.5]


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_array, sparse.dok_array])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (kexp.KernelRidge(sigma=1, ridge=0.1), Y),
        (kexp.RLS(), Y),
        (kexp.Classifier(kexp.KernelRidge(sigma=1, ridge=0.1)), Y > 0.5),
    ],
    ids=["batch", "online", "classifier"],
)
def test_sparse_and_dense_input_give_equal_predictions(model, y, convert):
    expected = model.fit(X, y).predict(X)
    assert np.array_equal(model.fit(convert(X), y).predict(convert(X)), expected)


def test_sparse_input_beyond_the_memory_budget_is_rejected(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1")
    with pytest.raises(InputError, match="sparse X of 100,000 × 100,000 to a dense array needs"):
        kexp.KernelRidge().fit(sparse.eye_array(100_000), np.zeros(100_000))
