from hyperasha.samplers.simple import RandomSampler


class ModelSampler(RandomSampler):
    pass
