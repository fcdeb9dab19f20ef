"""The tuner, and the phases that it takes a search through."""
