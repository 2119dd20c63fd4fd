"""Kernels run wherever the package is installed, and are kept only where no other user can write.

A file in a folder's place makes it unwritable for root too.
"""

import os
import runpy
import shutil
import tempfile
from pathlib import Path

import pytest
from numba import config

from tests.cli.helpers import ROOT, chain, read_csv, run_apart
from tests.experiments.helpers import write_experiment

KERNEL = "from ibe_opt.solvers.fast.compiling import kernels\n@kernels()\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A read-only install, no writable home, and a temporary folder that all users share."""
    (tmp_path / "package").mkdir()
    (tmp_path / "package/kernel.py").write_text(KERNEL)
    (tmp_path / "package/__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


def kernel_of(machine):
    return runpy.run_path(str(machine / "package/kernel.py"))["double"].form("fastmath")


def test_a_private_temporary_folder_serves_later_runs(machine):
    assert kernel_of(machine)(2) == 4
    later = kernel_of(machine)
    assert later(3) == 6 and later.stats.cache_hits
    (private,) = (machine / "tmp").iterdir()
    assert private.stat().st_mode & 0o777 == 0o700 and config.CACHE_DIR == ""


def give_away(folder):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder to another user")
    os.chown(folder, 4321, 4321)


@pytest.mark.parametrize(
    "spoil", [lambda folder: folder.chmod(0o1777), give_away, lambda folder: folder.parent.chmod(0o777)]
)
def test_a_temporary_folder_that_others_can_change_is_not_used(machine, spoil):
    (folder := machine / f"tmp/ibe-opt-{os.geteuid()}").mkdir()
    spoil(folder)
    assert kernel_of(machine)(2) == 4
    assert not list(folder.iterdir())


@pytest.mark.parametrize(("mode", "used"), [(0o755, True), (0o777, False)])
def test_the_configured_folder_is_used_unless_others_can_write_it(machine, monkeypatch, mode, used):
    (chosen := machine / "chosen").mkdir()
    chosen.chmod(mode)
    monkeypatch.setattr(config, "CACHE_DIR", str(chosen))
    assert Path(kernel_of(machine).stats.cache_path).is_relative_to(chosen if used else machine / "tmp")


def test_a_kernel_runs_where_nothing_can_be_written(machine, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(machine / "home"))
    assert kernel_of(machine)(2) == 4


def test_a_read_only_install_plans_and_draws(machine):
    package = shutil.copytree(ROOT / "ibe_opt", machine / "ibe_opt", ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    case = chain(machine, target=None, truth="source.csv", ambiguity=[{"chi_square": {"radius": 0}}]).name
    path = write_experiment(machine, case=case, methods="source", samples=1, seeds=1, figures="value")
    bare = {key: value for key, value in os.environ.items() if not key.startswith(("XDG_", "NUMBA_", "MPL"))}
    done = run_apart("experiment", path, "--out", "out", cwd=machine, env=bare | {"TMPDIR": str(machine / "tmp")})
    assert done.returncode == 0, done.stderr
    # Ill costs 4 / (1 − 0.5) = 8, and well v = 1 + 0.5 · (v + 8) / 2.
    assert float(read_csv(machine / "out/results.csv")[0]["value"]) == pytest.approx(4)
    assert (machine / "out/value.png").exists() and list((machine / "tmp").rglob("*.nbi"))
