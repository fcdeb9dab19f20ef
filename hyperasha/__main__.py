"""`python -m hyperasha` is the `hyperasha` command."""

import sys

from hyperasha.cli import main

if __name__ == "__main__":
    sys.exit(main())
