"""Common graders, and a model as one."""

from harnesslab.harness.graders import amount, date, exact, fields, numeric, same_set
from harnesslab.harness.judge import Judge

__all__ = ["Judge", "amount", "date", "exact", "fields", "numeric", "same_set"]
