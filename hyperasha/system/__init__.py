"""All that depends on the operating system, or on what is installed."""
