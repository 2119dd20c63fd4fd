"""The optimum that each of three solvers finds in an `.lp` or `.mps` file, with its default settings."""

import re
import shutil
import subprocess

import highspy
import pytest


def read_with_highs(path):
    solver = highspy.Highs()
    solver.silent()
    assert solver.readModel(str(path)) == highspy.HighsStatus.kOk
    return solver


def highs(path):
    solver = read_with_highs(path)
    solver.run()
    assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return solver.getObjectiveValue()


def glpk(path):
    answer = path.with_name("glpk.txt")
    printed = _run("glpsol", "--lp" if path.suffix == ".lp" else "--freemps", path, "--output", answer)
    assert "OPTIMAL" in answer.read_text(), printed
    return float(re.search(r"Objective: .* = (\S+)", answer.read_text())[1])


def cbc(path):
    answer = path.with_name("cbc.txt")
    printed = _run("cbc", path, "solve", "solution", answer)
    assert answer.exists() and "###" not in printed, printed
    return float(re.match(r"Optimal - objective value (\S+)", answer.read_text())[1])


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
    return done.stdout


READERS = [
    highs,
    pytest.param(glpk, marks=pytest.mark.skipif(shutil.which("glpsol") is None, reason="needs GLPK's glpsol")),
    pytest.param(cbc, marks=pytest.mark.skipif(shutil.which("cbc") is None, reason="needs CBC")),
]
