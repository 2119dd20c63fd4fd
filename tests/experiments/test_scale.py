import os
import signal
import socket
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

import ibe_opt as ibe
from ibe_opt.case import build_case
from ibe_opt.parallel import run_tasks
from tests.cli.helpers import PROGRAM, ROOT, run
from tests.experiments.helpers import LAKE, lake, without_times, write_experiment

HAZARD_CAP = ROOT / "models/hazard_cap.py"
# On one seed, once, it ends the process that runs it, or waits there to be killed.
TRIPWIRE = """
import os, pathlib, time
from dataclasses import dataclass
import ibe_opt as ibe

@dataclass(frozen=True)
class Tripwire(ibe.Method):
    armed: str
    waits: bool = False

    def fit(self, trial):
        armed = pathlib.Path(self.armed)
        if trial.case.seed == 2 and armed.exists():
            armed.rename(armed.with_name(f"tripped-{os.getpid()}"))
            time.sleep(60) if self.waits else os._exit(1)
        return trial.rng.integers(4, size=16)
"""


@pytest.fixture
def tripwire(tmp_path):
    (tmp_path / "tripwire.py").write_text(TRIPWIRE)
    return tmp_path / "tripwire.py"


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes, on loopback."""
    distributed = pytest.importorskip("distributed")
    pages = {
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=50, **pages
    ) as made:
        yield made


def test_the_number_of_workers_changes_no_result():
    keys = {"methods": ["pooled", "moment", {"igdf": {"updates": 30}}, "q_learning", "source"], "radii": [0, 0.1]}
    serial, parallel = (without_times(lake(**keys, samples=[1, 20], options={"jobs": jobs})) for jobs in (1, 2))
    pd.testing.assert_frame_equal(serial, parallel, check_exact=True)


def test_a_cluster_that_loses_a_worker_matches_a_serial_run(cluster, tripwire, tmp_path):
    pytest.importorskip("cyipopt")
    methods = [{"hazard_cap": {"states": [5, 11], "slack": 0.01}}, {"tripwire": {"armed": str(tmp_path / "armed")}}]
    keys, plugins = {"methods": methods, "seeds": 6, "figures": []}, {"plugin": [HAZARD_CAP, tripwire]}
    serial = lake(**keys, options=plugins)
    (tmp_path / "armed").touch()
    spread = lake(tmp_path / "out", **keys, options=plugins | {"scheduler": cluster.scheduler_address})
    (lost,) = tmp_path.glob("tripped-*")
    assert lost.name != f"tripped-{os.getpid()}"
    pd.testing.assert_frame_equal(without_times(serial), without_times(spread), check_exact=True)


def test_a_cluster_solves_ipopts_pairs_as_one_process_does(cluster):
    pytest.importorskip("cyipopt")
    blocks = [{"hazard_cap": {"states": [5, 11], "slack": 0.01}}, {"total_variation": {"radius": 0.3}}]
    case = build_case(LAKE | {"target": {"simulate": {"per_pair": 5}}, "side_information": blocks}, plugin=HAZARD_CAP)
    serial, spread = (
        ibe.estimate(case.source, case.counts, case.side_information, method="mle", solver="ipopt", **where)
        for where in ({"jobs": 1}, {"scheduler": cluster.scheduler_address})
    )
    assert np.array_equal(serial.mdp.kernel.data, spread.mdp.kernel.data)
    assert spread.pairs_frame().equals(serial.pairs_frame()) and spread.binding["hazard_cap"].any()


def test_a_clusters_error_keeps_its_type(cluster):
    def function(task):
        raise ibe.InputError("State 3 is wrong.")

    with pytest.raises(ibe.InputError, match="State 3 is wrong"):
        list(run_tasks(function, [0], scheduler=cluster.scheduler_address))


def test_a_worker_of_another_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr(ibe, "__version__", "7.0.0")
    with pytest.raises(ibe.InputError, match=r"worker has ibe-opt .* Install 7\.0\.0 there"):
        list(run_tasks(abs, [0], scheduler=cluster.scheduler_address))


def test_an_address_without_a_scheduler_is_explained():
    dask = pytest.importorskip("dask")
    pytest.importorskip("distributed")
    # Bound and not listening, so the port is ours and refuses.
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(ibe.InputError, match="No Dask scheduler answers"):
            list(run_tasks(abs, [0], scheduler=f"tcp://127.0.0.1:{unused.getsockname()[1]}"))


def test_a_killed_command_leaves_whole_rows_and_no_workers_and_resumes(tripwire, tmp_path):
    methods = ["vanilla", {"tripwire": {"armed": str(tmp_path / "armed"), "waits": True}}]
    path = write_experiment(tmp_path, case=LAKE, methods=methods, samples=[5], seeds=5, figures=[])
    arguments = ["experiment", path, "--plugin", tripwire, "--out", tmp_path / "out"]
    expected = ibe.run_experiment(path, plugin=tripwire, jobs=1).to_frame()
    (tmp_path / "armed").touch()
    with subprocess.Popen([*PROGRAM, *map(str, arguments), "--jobs", "2"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and ((tmp_path / "armed").exists() or not (tmp_path / "out/results.csv").exists()):
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
        # The workers hold this pipe open for as long as they live.
        _, said = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL, said.decode()
    partial = pd.read_csv(tmp_path / "out/results.csv")
    assert 0 < len(partial) < 10 and len(partial) % 2 == 0 and partial["transitions"].notna().all()
    assert "Resuming" in run(*arguments, "--jobs", "1").stderr
    resumed = pd.read_csv(tmp_path / "out/results.csv")
    assert resumed[["method", "seed"]].equals(expected[["method", "seed"]])
    assert resumed["value"].tolist() == pytest.approx(expected["value"].tolist(), rel=1e-14)
