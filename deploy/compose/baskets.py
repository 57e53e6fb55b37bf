"""Prints the baskets of the demo's made-up shop as JSON lines, without end."""

import json

from streamjobs.cli.shop import batches

for batch in batches(seed=1):
    for basket in batch:
        print(json.dumps({"items": basket}))
