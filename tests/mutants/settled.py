"""settled.py ADDRESS: exits 0 if the node's reads show every write. It is a `settle.until`."""

import sys

from wire import call

sys.exit(0 if call(sys.argv[1], "/settled", {}, timeout=1) else 1)
