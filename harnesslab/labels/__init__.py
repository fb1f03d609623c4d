"""Giving logged outputs their truth: by a colleague, in a notebook, or by a model."""

from harnesslab.labels.cases import from_failures
from harnesslab.labels.failures import first_wrong_step, sample_failures
from harnesslab.labels.judging import judge
from harnesslab.labels.labeller import widget
from harnesslab.labels.sampling import sample
from harnesslab.labels.weighting import apply

__all__ = ["apply", "first_wrong_step", "from_failures", "judge", "sample", "sample_failures", "widget"]
