"""The engine. It computes, and does no input or output. Three statements describe it:

1. A step is a distribution over paths, case by case: `episodes`, `paths` and `policy`.
2. A task is probability flowing through its steps: `flow`.
3. A statistic is a function of case weights, and `estimate` gives it an interval: `sample`, `estimate`.
"""
