import os

import ibe_opt
from ibe_opt.cli import COMMANDS
from tests.cli.helpers import BOUND, ROBUST, gamble, run, run_apart


def loaded_by(*arguments):
    done = run_apart(*arguments, env=os.environ | {"PYTHONVERBOSE": "1"})
    assert done.returncode == 0, done.stderr[-2000:]
    return {line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")}


def test_help_loads_every_command_and_no_numerical_library():
    loaded = loaded_by("--help")
    assert {f"ibe_opt.cli.{name}" for name in COMMANDS} <= loaded
    assert not loaded & {"numpy", "scipy", "pyomo", "pandas", "pyarrow", "pydantic", "rich"}


def test_a_small_run_loads_no_numba_pyomo_pandas_or_matplotlib(tmp_path):
    loaded = loaded_by("solve", gamble(tmp_path, method="pooled", confidence=0.95, **BOUND, **ROBUST))
    assert "ibe_opt.solvers.fast.certificate" in loaded and "numba" not in loaded
    assert not loaded & {"pyomo", "highspy", "cyipopt", "pandas", "matplotlib", "networkx", "gymnasium", "jinja2"}


def test_the_version_is_the_packages():
    assert run("--version").stdout == f"ibe-opt {ibe_opt.__version__}\n"
