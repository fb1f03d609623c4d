"""An episode: a first attempt, and whatever the step's policy does after a rejection."""

from dataclasses import dataclass

from harnesslab.harness.attempt import Attempt, Job


@dataclass(slots=True)
class Episode:
    job: Job
    attempts: list[Attempt]
    probe: Attempt | None = None
    """A blind retry made for diagnosis only."""

    @property
    def last(self) -> Attempt:
        return self.attempts[-1]

    @property
    def passes_on(self) -> bool:
        """Whether the next step gets the output. A crash leaves nothing to pass on."""
        if self.last.error or self.last.rejected_by == "handoff":
            return False
        return not self.last.rejected_by or (self.job.step.on_fail == "continue" and self.last.has_output)


async def run_episode(job: Job, *, blind: bool = False) -> Episode:
    """Attempt until an output is accepted or the policy runs out.

    With `blind`, a rejected first attempt is also asked again unchanged, beside the real retry.
    """
    step, probe = job.step, None
    first = await job.attempt(1)
    attempts = [first]
    already_blind = step.retries and step.retry == "blind"
    if blind and first.rejected_by and not (first.fatal or already_blind or step.side_effects):
        probe = await job.attempt(2, "blind", first)
    for number in range(2, step.max_attempts + 1):
        if not attempts[-1].rejected_by or attempts[-1].fatal:
            break
        arm = step.retry if number <= 1 + step.retries else "fallback"
        attempts.append(await job.attempt(number, arm, attempts[-1]))
    return Episode(job, attempts, probe)
