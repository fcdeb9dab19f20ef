"""Benchmarks of hyperasha. They run from a clone and are not part of the wheel."""
