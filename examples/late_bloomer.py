"""The hedge: one aggressive bracket loses a late bloomer that several brackets find.

The curves are made up, and the searches run in the simulator. With a warm-up, a model learns nothing for four
epochs and then overtakes those without one.
"""

import hyperasha as ha

EPOCHS = 81
TRAININGS = 30  # the budget, in full trainings
SEARCHES = 20


def losses(job: ha.Job) -> list[float]:
    delay, floor = (4, 0.1) if job.config["warm_up"] else (0, 0.3)
    floor += 0.1 * abs(job.config["dropout"] - 0.2)
    return [floor + (1 - floor) * 0.6 ** max(0, epoch - delay) for epoch in range(1, EPOCHS + 1)]


space = {"warm_up": [False, True], "dropout": ha.Float(0, 1)}
schedules = {
    "One bracket": ha.Schedule(brackets=[1]),  # every trial is judged after one epoch
    "Several brackets": ha.Schedule(),  # some are left alone for 3, 9 or 27
}
for name, schedule in schedules.items():
    found = 0
    for seed in range(SEARCHES):
        tuner = ha.Tuner(
            space, mode="min", max_resource=EPOCHS, budget=TRAININGS * EPOCHS, schedule=schedule, seed=seed
        )
        found += ha.simulate(tuner, losses, steps=EPOCHS).result.best.config["warm_up"]
    print(f"{name}: the late bloomer won {found} of {SEARCHES} searches")
