"""The names of the top level."""

from harnesslab.analysis.compare.compare import compare
from harnesslab.analysis.compare.validate import validate
from harnesslab.analysis.compose import compose
from harnesslab.analysis.report.write import report
from harnesslab.analysis.steps.assumed import Assumed
from harnesslab.analysis.task import Task
from harnesslab.data.attempts import Attempts
from harnesslab.data.cases import ESCALATE, Case
from harnesslab.errors import InputError, RunStopped
from harnesslab.files.attempts_file import read_attempts, write_attempts
from harnesslab.files.golden import read_golden
from harnesslab.harness.adapt import adapt
from harnesslab.harness.context import Context
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Budget, Step
from harnesslab.harness.verdict import Verdict
from harnesslab.improving.improve import improve
from harnesslab.models.azure import AzureModel
from harnesslab.models.base import Model
from harnesslab.models.openai_model import OpenAIModel
from harnesslab.models.prices import Price
from harnesslab.models.provider_model import ProviderModel
from harnesslab.running.capture.wrap import wrap
from harnesslab.running.measure import measure
from harnesslab.running.observed.app import observe
from harnesslab.running.run import run
from harnesslab.stats.estimate import Estimate

__all__ = [
    "ESCALATE",
    "Assumed",
    "Attempts",
    "AzureModel",
    "Budget",
    "Case",
    "Context",
    "Estimate",
    "InputError",
    "Model",
    "OpenAIModel",
    "Pipeline",
    "Price",
    "Prompt",
    "ProviderModel",
    "RunStopped",
    "Step",
    "Task",
    "Verdict",
    "adapt",
    "compare",
    "compose",
    "improve",
    "measure",
    "observe",
    "read_attempts",
    "read_golden",
    "report",
    "run",
    "validate",
    "wrap",
    "write_attempts",
]
