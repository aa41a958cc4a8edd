import subprocess
import sys
from pathlib import Path

import kexp


def run_python(code, directory):
    path = [str(directory), str(Path(kexp.__file__).parents[1])]
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {path!r}\n{code}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def test_light_modules_import_no_numerical_library(tmp_path):
    code = (
        "from kexp.core import components, constraints, errors, paths, progress, registry, timing\n"
        "print(*sys.modules)"
    )
    modules = run_python(code, tmp_path)
    assert "kexp.core.registry" in modules
    assert not {"numpy", "scipy", "sklearn", "numba"} & set(modules)


def test_solvers_import_slow_libraries_only_on_use(tmp_path):
    modules = run_python("import kexp.solvers.streams\nprint(*sys.modules)", tmp_path)
    assert "kexp.solvers.dual.fourier" in modules
    assert not {"numba", "finufft", "sklearn"} & set(modules)


def test_the_work_clock_excludes_nested_lazy_imports(tmp_path):
    (tmp_path / "outer.py").write_text("import time\ntime.now += 10\nimport inner\nvalue = 0")
    (tmp_path / "inner.py").write_text("import time\ntime.now += 100")
    code = """
import time
lazy import outer
from kexp.core.timing import read_work_clock
time.now, time.perf_counter = 0, lambda: time.now
start = read_work_clock()
time.now = outer.value + time.now + 1
print(read_work_clock() - start, time.now)
"""
    assert list(map(float, run_python(code, tmp_path))) == [1, 111]
