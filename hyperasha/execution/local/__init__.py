"""Worker processes on this machine: `slots` keeps them, `worker` is one from outside, and `serve` from inside."""
