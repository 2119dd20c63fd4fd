"""The CPU time of neural meta-training, against another checkout: `python -m benchmarks.meta_training FOLDER`.

Version 0.1.0 needs PyTorch. Updates a second come from the difference between a study with 100 updates an epoch and
one with 1, so they leave out episodes and start-up. A whole run has those, and adaptation.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

REPEATS, EPOCHS = 3, 10
HOPPER = {"family": "hopper", "train": 8, "test": 0, "horizon": 50}
STUDIES = {
    "point robot, no_transfer": {"methods": "no_transfer"},
    "point robot, relabel": {"methods": "relabel"},
    "point robot, drat": {"methods": "drat"},
    "Hopper, drat": {"methods": "drat", "tasks": HOPPER},
    "Hopper, drat, 3 layers of 300": {"methods": "drat", "tasks": HOPPER, "epochs": 1, "training.hidden": [300] * 3},
}
RUN = """
import time, ibe_opt
def seconds(changes):
    start = time.process_time()
    study = {{"tasks": {{"family": "point_robot"}}, "discount": 0.9, "seeds": 1, "epochs": {epochs}}}
    ibe_opt.run_meta(study, set={changes!r} | changes, jobs=1)
    return time.process_time() - start
seconds({{"epochs": 1, "training.updates": 1}})
print(seconds({{"training.updates": 1}}), seconds({{}}))
"""


def seconds(checkout: Path, changes: dict[str, object]) -> tuple[float, float]:
    """Of the updates, and of the whole run."""
    command = [sys.executable, "-c", RUN.format(epochs=EPOCHS, changes=changes)]
    rest, whole = map(float, subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout.split())
    return whole - rest, whole


def main(other: str) -> None:
    print("| Study | Updates a second, theirs | Ours | Ratio | Whole run, ratio |\n|---|---|---|---|---|")
    for name, changes in STUDIES.items():
        # In turn, so that a busy spell slows both.
        runs = [[seconds(Path(place), changes) for place in (other, Path(__file__).parents[1])] for _ in range(REPEATS)]
        theirs, ours = np.median(runs, axis=0)
        updates = 99 * changes.get("epochs", EPOCHS)
        ratios = " | ".join(f"{ratio:.1f}" for ratio in theirs / ours)
        print(f"| {name} | {updates / theirs[0]:.0f} | {updates / ours[0]:.0f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
