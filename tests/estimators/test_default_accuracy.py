"""Every batch model's config, with its defaults, on every generator."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

import kexp
from kexp import datasets

CONFIG_DIRECTORY = Path(__file__).parents[2] / "conf"
LINEAR_MODELS = ["mse", "consecutive_mse", "variance_mse"]
NONLINEAR_MODELS = ["krr", "krmse", "rff", "nystrom", "rbf_network", "kcmac"]
# The minimum R², or accuracy, of a linear and of a nonlinear model.
MIN_SCORES = {
    "xsinx": (-0.2, 0.95),
    "sinxcosy": (-0.2, 0.5),
    "cubic": (-0.2, 0.5),
    "sine": (0.4, 0.9),
    "friedman": (0.5, 0.6),
    "lattice": (-0.2, 0.95),
    "mackey_glass": (0.5, 0.8),
    "fir": (0.5, 0.5),
    "elongated": (0.9, 0.95),
    "label_noise": (0.95, 0.95),
    "outliers": (0.8, 0.95),
    "rings": (0.4, 0.95),
    "moons": (0.8, 0.95),
    "spirals": (0.4, 0.9),
    "channel": (0.7, 0.75),
}

pytestmark = pytest.mark.filterwarnings("error")


def create_model(name):
    settings = dict(OmegaConf.load(CONFIG_DIRECTORY / "model" / f"{name}.yaml"))
    return getattr(kexp, settings.pop("_target_").removeprefix("kexp."))(**settings)


@cache
def generate_dataset(source, max_rows=np.inf):
    n_train = min(datasets.get_defaults(source)["n_train"], max_rows)
    return datasets.load_dataset(
        datasets.resolve_settings({"source": source, "n_train": n_train}), seed=0
    )


def test_every_generator_is_listed():
    sources = {path.stem for path in (CONFIG_DIRECTORY / "data").glob("*.yaml")}
    # No batch model can follow `switching`, whose function changes among the training rows.
    assert sources - {"file", "diabetes", "breast_cancer", "switching"} == MIN_SCORES.keys()


@pytest.mark.parametrize("name", LINEAR_MODELS + NONLINEAR_MODELS)
@pytest.mark.parametrize("source", MIN_SCORES)
def test_defaults_attain_the_minimum_score(name, source):
    dataset, model = generate_dataset(source, max_rows=144), create_model(name)
    min_score = MIN_SCORES[source][name in NONLINEAR_MODELS]
    model.set_params(validation="ordered" if dataset.is_ordered else "auto")
    if dataset.task == "classification":
        model = kexp.Classifier(model)
    elif getattr(model, "cost", None) == "output_variance":
        # This cost halves each prediction, which reduces R² by a quarter.
        min_score = min(min_score, 0.7 * min_score)
    model.fit(dataset.X_train, dataset.y_train)
    assert np.isfinite(getattr(model, "estimator_", model).predict(dataset.X_test)).all()
    assert model.score(dataset.X_test, dataset.y_test) > min_score


@pytest.mark.parametrize("name", ["kcmac", "krr", "rff"])
def test_defaults_recover_sinxcosy(name):
    dataset = generate_dataset("sinxcosy")
    errors = (
        create_model(name).fit(dataset.X_train, dataset.y_train).predict(dataset.X_test)
        - dataset.y_test_noise_free
    )
    assert np.sqrt(np.mean(errors**2)) < 0.05
