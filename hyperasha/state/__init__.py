"""The state of a search, its ledger and its definition."""
