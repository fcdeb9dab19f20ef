"""A script in any language as an objective."""
