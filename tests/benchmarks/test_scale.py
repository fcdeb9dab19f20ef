import subprocess
import sys
from pathlib import Path


def test_the_table_has_a_cost_for_each_feature_and_shape():
    features = ["tune", "run", "load", "CSV", "resume"]
    options = ["--scale", "0.03", "--shapes", "episodes", "--features", *features]
    table = subprocess.check_output([sys.executable, "-m", "benchmarks.scale", *options], cwd=Path(__file__).parents[2])
    rows = [line.strip("| ").split(" | ") for line in table.decode().splitlines()[2:]]
    assert [name for name, _ in rows] == features
    assert all(float(figure) >= 0 for _, cell in rows for figure in cell.split(" / "))
