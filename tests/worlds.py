"""Pipelines of plain code whose mistakes are planted by case number, so that every figure can be counted."""

import harnesslab as hl


def relay(name, before, *, wrong=(), survives=(), log=None, **options):
    """Right unless the case is in `wrong`, or the step before was wrong and the case is not in `survives`."""

    def run(inputs):
        n = inputs["n"]
        if log is not None:
            log.append((name, n))
        inherits = before and inputs[before] != "ok" and n not in survives
        return "bad" if n in wrong or inherits else "ok"

    return hl.Step(name, run, **options)


def numbered(count, steps):
    return [hl.Case(f"c{n:03}", {"n": n}, dict.fromkeys(steps, "ok")) for n in range(count)]


def link_and_sql(log=None, **sql):
    """Of 200 cases, `link` is wrong on 60, of which `sql` survives 48. `sql` is wrong on 30 others."""
    steps = [
        relay("link", None, wrong=range(60), log=log),
        relay("sql", "link", wrong=range(100, 130), survives=range(48), log=log, **sql),
    ]
    return hl.Pipeline(steps), numbered(200, ["link", "sql"])
