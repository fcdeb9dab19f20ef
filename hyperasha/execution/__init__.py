"""Running an objective: the driver, and the pools of workers that it feeds."""
