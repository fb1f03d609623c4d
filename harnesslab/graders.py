"""Common graders, and a model as one."""

from harnesslab.harness.graders import amount, any_of, contains, date, exact, fields, numeric, same_set, text
from harnesslab.harness.judge import Judge

__all__ = ["Judge", "amount", "any_of", "contains", "date", "exact", "fields", "numeric", "same_set", "text"]
