"""An external estimator that logs each fit, and injects a fault on request."""

import json
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from threadpoolctl import threadpool_info

from kexp.core.progress import report_progress


class Scripted(RegressorMixin, BaseEstimator):
    """The fit whose `number` equals `trigger_number` runs `action`, unless the file `go` exists."""

    def __init__(self, number=0, trigger_number=0, action="noop", directory=".", random_state=None):
        self.number = number
        self.trigger_number = trigger_number
        self.action = action
        self.directory = directory
        self.random_state = random_state

    def fit(self, X, y):
        with Path(self.directory, "fits.log").open("a") as log:
            log.write(f"{self.number} {os.getpid()}\n")
        self.level_ = y.mean() + self.number + np.random.default_rng(self.random_state).normal()
        if self.number == self.trigger_number and not Path(self.directory, "go").exists():
            getattr(self, f"_{self.action}")()
        return self

    def predict(self, X):
        return np.full(len(X), self.level_)

    def _noop(self):
        pass

    def _wait(self):
        while not Path(self.directory, "go").exists():
            report_progress("step 1 of 2")
            time.sleep(0.02)

    def _raise(self):
        raise RuntimeError("a scripted error")

    def _exit(self):
        sys.exit(0)

    def _hard_exit(self):
        os._exit(0)

    def _kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def _nan(self):
        self.level_ = np.nan

    def _warn(self):
        warnings.warn("a scripted warning", stacklevel=1)

    def _inspect(self):
        threads = max(library["num_threads"] for library in threadpool_info())
        environment = {"threads": threads, "workers": os.environ["KEXP_WORKERS"]}
        Path(self.directory, "environment.json").write_text(json.dumps(environment))
