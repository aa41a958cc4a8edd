"""The manual's dask-jobqueue example, with a mock Slurm that starts one worker on loopback."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.harness import TIMEOUT_SECONDS, read_csv, write_file

ROOT = Path(__file__).resolve().parents[2]
# Only the first batch job starts. The other stays in the queue.
SBATCH = """#!/bin/bash
if mkdir started 2> /dev/null; then
    cp "$1" job.sh
    bash job.sh > worker.log 2>&1 &
fi
echo "Submitted batch job $$"
"""
LOOPBACK_SETTINGS = {
    "scheduler-options": {
        "host": "127.0.0.1",
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
    },
    "worker-extra-args": ["--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"],
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
def test_the_documented_configuration_runs_a_sweep():
    section = (ROOT / "docs/sweeps.md").read_text("utf-8").partition("### dask-jobqueue")[2]
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    config = yaml.safe_load(blocks["yaml"])
    config["jobqueue"]["slurm"] |= LOOPBACK_SETTINGS
    write_file("dask/jobqueue.yaml", yaml.safe_dump(config))
    for name, script in {"sbatch": SBATCH, "scancel": "#!/bin/bash\n"}.items():
        write_file(f"bin/{name}", script)
        Path("bin", name).chmod(0o755)
    directories = [Path("bin").absolute(), Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, directories)),
        "PYTHONPATH": str(ROOT),
        "DASK_CONFIG": str(Path("dask").absolute()),
    }
    with Path("log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, "-c", blocks["python"]],
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        assert process.wait(TIMEOUT_SECONDS) == 0, Path("log").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert read_csv("outputs/queued").status.tolist() == ["ok"] * 4
    batch_script = Path("job.sh").read_text()
    assert "#SBATCH -p compute" in batch_script and "--memory-limit 3.73GiB" in batch_script
