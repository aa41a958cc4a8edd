import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.harness import TINY_OVERRIDES, read_csv, write_file


@pytest.fixture
def data_overrides():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(50, 9, 60), "kind": rng.choice(["u", "v", "w"], 60)})
    frame["y"] = np.sin(frame.a / 9) + (frame.kind == "v")
    frame["label"] = np.where(frame.a > 50, "high", "low")
    frame.to_csv("t.csv", index=False)
    return ["data=file", "data.path=t.csv", "data.features=[a,kind]", "plot=none"]


@pytest.mark.parametrize(("model", "target"), [("krr", "y"), ("kcmac", "label"), ("klms", "y")])
def test_a_saved_model_reproduces_the_predictions_of_its_run(kexp, data_overrides, model, target):
    kexp(
        "run", *data_overrides, f"model={model}", f"data.target={target}", "--out", "o"
    ).assert_ok()
    Path("t.csv").unlink()
    before = read_csv("o", "predictions.csv").drop(columns="y_true")
    before[["kind", "a"]].assign(unused=1).to_csv("new.csv", index=False)
    kexp("predict", "o", "new.csv", "--out", "after.csv").assert_ok()
    pd.testing.assert_frame_equal(read_csv(".", "after.csv")[before.columns], before, rtol=1e-9)


def test_without_a_file_predictions_go_to_standard_output(kexp):
    kexp("run", *TINY_OVERRIDES, "--out", "o").assert_ok()
    before = read_csv("o", "predictions.csv")
    write_file("new.csv", "a title\n" + before[["x"]].to_csv(index=False))
    text = kexp("predict", "o/model.npz", "new.csv", "data.skip_rows=1").assert_ok().text
    after = pd.read_csv(io.StringIO(text[text.index("x,y_pred") :]))
    np.testing.assert_allclose(after.y_pred, before.y_pred)


def test_invalid_input_is_rejected(kexp, data_overrides):
    kexp("run", *data_overrides, "model=mse", "data.target=y", "--out", "o").assert_ok()
    write_file("new.csv", "kind,b\nu,1\n")
    kexp("predict", "o", "new.csv").assert_input_error("'a'")
    kexp("predict", "o", "missing.csv").assert_input_error("missing.csv")
    kexp("predict", ".", "t.csv").assert_input_error("no saved model")
    kexp("predict", "o", "t.csv", "--out", "t.csv", "--force").assert_input_error("new file name")
    kexp("predict", "o", "t.csv", "--out", "o/predictions.csv").assert_input_error("other data")
    kexp("predict", "o", "t.csv", "--out", "p.xlsx").assert_input_error("--out p.csv")
    model = Path("o/model.npz")
    model.write_bytes(model.read_bytes()[:200])
    kexp("predict", "o", "t.csv").assert_input_error("model.npz", "damaged")


def redirect_output_to_full_device():
    sys.stdout = Path("/dev/full").open("w")  # noqa: SIM115


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_standard_output_is_an_error_message(kexp):
    kexp("run", *TINY_OVERRIDES, "--out", "o").assert_ok()
    write_file("new.csv", "x\n1\n")
    result = kexp("predict", "o", "new.csv", prepare=redirect_output_to_full_device)
    result.assert_input_error("standard output", "No space left")
