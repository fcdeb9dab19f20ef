"""The run folder: its paths, the journal with its events, checkpoints and logs."""
