"""Makes a golden set from CUAD's clauses. See README.md beside this file.

Usage: python convert_cuad.py clauses.jsonl COUNT golden.jsonl
"""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with Path(sys.argv[1]).open(encoding="utf-8") as lines:
        clauses = sorted(map(json.loads, lines), key=lambda clause: clause["id"])[: int(sys.argv[2])]
    cases = (
        {"id": one["id"], "text": one["text"], "expected": one["category"], "tags": one["category"]}
        for one in clauses
    )
    Path(sys.argv[3]).write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")
