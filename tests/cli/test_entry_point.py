import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[2]


def run_python(*arguments, **options):
    completed = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, **options
    )
    assert completed.returncode == 0, completed.stderr
    return completed


def test_help_imports_no_numerical_library():
    completed = run_python("-X", "importtime", "-m", "kexp", "--help")
    imported = {line.split("|")[-1].strip() for line in completed.stderr.splitlines()}
    assert "kexp.cli" in imported
    assert not imported & {"numpy", "scipy", "pandas", "sklearn", "matplotlib", "numba"}
    assert all(command in completed.stdout for command in ("run", "reproduce", "predict", "report"))


def test_a_wheel_runs_from_any_directory(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    config_directory = run_python(
        "-c", "import kexp.config.catalog as c; print(c.PACKAGED_CONFIG_DIRECTORY)", **options
    ).stdout
    assert Path(config_directory.strip()).is_relative_to(tmp_path)
    run_python("-m", "kexp", "run", "-m", "model=mse", "seed=0,1", "--out", "o", **options)
    assert (tmp_path / "o" / "results.csv").read_text().count(",ok,") == 2
    assert (tmp_path / "o" / "report.html").exists()
