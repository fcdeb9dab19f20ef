"""Search quality: the regret of hyperasha and its peers on the same learning curves."""
