"""`python -m puzzlebox`."""

import sys

from puzzlebox.cli import main

sys.exit(main())
