"""The statistical models that samplers fit."""
