"""How often the 95% interval holds the winner's true score: python -m benchmarks.coverage"""

import random
import statistics
from collections.abc import Iterator

import hyperasha as ha


def curve(job: ha.Job) -> list[float]:
    """Seed noise as large as the spread of the configurations, which are uniform on [0, 1]."""
    luck = random.Random(job.seed).gauss(0, 12**-0.5)
    return [job.config["x"] + 1 / step + luck for step in (1, 2, 3)]


def estimation_errors(searches: int) -> Iterator[tuple[float, float, float]]:
    """Each search's low end, estimate and high end, less its winner's true score."""
    for seed in range(searches):
        tuner = ha.Tuner({"x": ha.Float(0, 1)}, mode="min", max_resource=3, budget=75, retrain=ha.Retrain(), seed=seed)
        result = ha.simulate(tuner, curve, steps=3).result
        assert result.best and result.estimate
        truth, estimate = result.best.config["x"] + 1 / 3, result.estimate
        yield estimate.low - truth, estimate.mean - truth, estimate.high - truth


if __name__ == "__main__":
    errors = list(estimation_errors(1000))
    means = [mean for _, mean, _ in errors]
    print(f"Covered: {statistics.mean(low <= 0 <= high for low, _, high in errors):.1%} of {len(errors):,} searches")
    print(f"Bias: {statistics.mean(means):.4f} ± {statistics.stdev(means) / len(means) ** 0.5:.4f}")
