"""A skeleton for your own pipeline. Replace its two steps, and the cases in golden_sets/my_pipeline.

harnesslab run notebooks/reliability.ipynb -p model gpt-4o-mini \\
    -p pipeline notebooks/pipelines/my_pipeline.py -p golden golden_sets/my_pipeline/cases.csv
"""

from collections.abc import Mapping
from typing import Any

import harnesslab as hl

QUEUES = {"billing": "FIN", "shipping": "OPS", "technical": "ENG"}


def known_team(output: str, inputs: Mapping[str, Any]) -> hl.Verdict:
    """A check is code that would run in production, so it never sees the expected answer."""
    return hl.Verdict(output in QUEUES, f"{output} is not one of: {', '.join(QUEUES)}")


# A prompt's fields are the golden set's columns. Its answers are in the column expected.route.
route = hl.Step(
    "route",
    hl.Prompt(
        "Which team handles this: billing, shipping or technical? Answer in one word.\n{text}",
        parse=str.lower,
    ),
    check=known_team,
    retries=1,
)

# A step can be any function. It finds an earlier step's output under that step's name.
queue = hl.Step("queue", lambda inputs: QUEUES[inputs["route"]])

pipeline = hl.Pipeline([route, queue])
