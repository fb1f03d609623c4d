"""The names of the top level."""

from harnesslab.attempts import Attempts
from harnesslab.cases import Case
from harnesslab.errors import InputError, RunStopped
from harnesslab.files.attempts_file import read_attempts, write_attempts
from harnesslab.files.golden import health, read_golden, split
from harnesslab.harness import checks, graders
from harnesslab.harness.context import Context
from harnesslab.harness.judge import Judge
from harnesslab.harness.pipeline import Pipeline
from harnesslab.harness.prompt import Prompt
from harnesslab.harness.step import Budget, Step, adapt
from harnesslab.harness.verdict import Verdict
from harnesslab.models.azure import AzureModel
from harnesslab.models.openai_model import OpenAIModel
from harnesslab.models.prices import Price
from harnesslab.models.replay import Replay
from harnesslab.models.scripted import ScriptedModel
from harnesslab.models.simulated import SimulatedModel
from harnesslab.running.measure import measure
from harnesslab.running.mutants import blind_spots
from harnesslab.running.run import run
from harnesslab.running.store import export_recording
from harnesslab.running.trial import try_checks
from harnesslab.running.wrap import wrap
from harnesslab.stats.assumed import Assumed
from harnesslab.stats.compose import compose
from harnesslab.stats.contest import compare
from harnesslab.stats.gate import gate
from harnesslab.stats.validate import validate
from harnesslab.views.report.write import report

__all__ = [
    "Assumed",
    "Attempts",
    "AzureModel",
    "Budget",
    "Case",
    "Context",
    "InputError",
    "Judge",
    "OpenAIModel",
    "Pipeline",
    "Price",
    "Prompt",
    "Replay",
    "RunStopped",
    "ScriptedModel",
    "SimulatedModel",
    "Step",
    "Verdict",
    "adapt",
    "blind_spots",
    "checks",
    "compare",
    "compose",
    "export_recording",
    "gate",
    "graders",
    "health",
    "measure",
    "read_attempts",
    "read_golden",
    "report",
    "run",
    "split",
    "try_checks",
    "validate",
    "wrap",
    "write_attempts",
]
