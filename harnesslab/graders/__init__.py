"""Common graders, and a model as one."""

from harnesslab.graders.common import amount, any_of, contains, date, fields, numeric, same_set, text
from harnesslab.graders.judge import Judge
from harnesslab.harness.exact import exact

__all__ = ["Judge", "amount", "any_of", "contains", "date", "exact", "fields", "numeric", "same_set", "text"]
