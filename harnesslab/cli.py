"""The `harnesslab` command. Each subcommand imports what it needs, so that help comes at once."""

import io
import json
import shlex
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harnesslab.data.disk import expanded
from harnesslab.errors import InputError, RunStopped

if TYPE_CHECKING:
    from harnesslab.analysis.task import Task

CRASHED, INTERRUPTED = 4, 130
"""Exit codes. Python and click would give 1, which from a gate means that a bar was missed."""


PATH = click.types.FuncParamType(expanded)
NO_CASE_TEXT = click.option(
    "--no-case-text", is_flag=True, help="Leave out the cases' texts, ids and tags, and the prompts."
)
OUT = click.option(
    "--out", type=PATH, metavar="DIR", help="The output folder. Default: a new one under reports/."
)
BASELINE = click.option("--baseline", type=PATH, metavar="FILE", help="Earlier attempts, or a run's folder.")
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
SILENT_COST = click.option(
    "--silent-cost", type=float, metavar="USD", help="What a silently wrong task costs."
)
ESCALATION_COST = click.option(
    "--escalation-cost", type=float, metavar="USD", help="What it costs to send a task to a person."
)
MARKDOWN_SUFFIXES = (".md", ".markdown", "")
BARS = ("min_correct", "max_silent", "max_escalated", "max_cost", "max_p95")
GATE_OPTIONS = ("tolerance", "silent_cost", "escalation_cost", "allow_undecided", "allow_stale")
Parameters = tuple[tuple[str, str], ...]


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")
        try:
            return super().invoke(ctx)
        except (InputError, RunStopped) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception:
            from harnesslab.data.keys import redacted

            click.echo(redacted(traceback.format_exc()), err=True)
            ctx.exit(CRASHED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="harnesslab-reliability")
def main() -> None:
    """Measure the steps of an LLM pipeline, and predict how often the whole task succeeds."""


@main.command()
@click.argument("folder", metavar="DIR", type=PATH)
def init(folder: Path) -> None:
    """Write the notebooks, pipelines and golden sets into DIR."""
    from harnesslab.lab.starter import write_starter

    write_starter(folder)
    click.echo(
        f"Wrote {folder}. For a first report, with no key:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  harnesslab run notebooks/reliability.ipynb\n"
        "For your own pipeline, start from notebooks/pipelines/my_pipeline.py."
    )


def _runs_notebook(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--resume", is_flag=True, help="Continue what is in DIR, reusing its stored replies."),
        OUT,
        click.option(
            "-p", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a parameter."
        ),
        click.argument("notebook", type=PATH),
    ):
        command = decorate(command)
    return command


@main.command()
@_runs_notebook
def run(notebook: Path, parameters: Parameters, out: Path | None, resume: bool) -> None:
    """Run NOTEBOOK, and save it with its report, summary, attempts and replies."""
    from harnesslab.lab.launch import launch

    folder = launch(notebook, parameters, out, resume=resume)
    if (folder / "summary.txt").is_file():
        click.echo((folder / "summary.txt").read_text(encoding="utf-8").partition("\n\n")[0])
    click.echo(
        f"Report: {folder / 'report.html'}" if (folder / "report.html").is_file() else f"Saved in {folder}"
    )


@main.command()
@_runs_notebook
@click.argument("grid", type=PATH)
@click.option("--jobs", type=click.IntRange(1), default=2, metavar="N", help="Runs at once. Default: 2.")
def sweep(
    notebook: Path, grid: Path, parameters: Parameters, out: Path | None, resume: bool, jobs: int
) -> None:
    """Run NOTEBOOK for every combination of the values in the YAML file GRID, and compare the runs."""
    from harnesslab.lab.sweep import sweep as sweep_grid
    from harnesslab.views.sheet import page

    done = sweep_grid(notebook, grid, dict(parameters), out, jobs=jobs, resume=resume)
    click.echo(f"{page(done.sheet.lines())}\nReport: {done.report}")
    if done.failed:
        raise RunStopped(f"Some runs failed. To try them again, add --out {done.report.parent} --resume.")


@main.command()
@click.argument("folder", type=PATH)
@OUT
def replay(folder: Path, out: Path | None) -> None:
    """Run a finished run's FOLDER again from its stored replies, and check that the summary is the same."""
    from harnesslab.lab.replay import replay as replay_run

    click.echo(f"The replay in {replay_run(folder, out)} gives the same summary.")


@main.command()
@click.argument("places", metavar="[DIR]...", nargs=-1, type=PATH)
@click.option("-o", "--out", type=PATH, metavar="OUT", help="The HTML file. Default: history.html in DIR.")
def history(places: tuple[Path, ...], out: Path | None) -> None:
    """Chart the runs in DIR, or in reports/, and mark where the golden set, a prompt or the model changed."""
    from harnesslab.lab import folders, pages
    from harnesslab.lab.history import by_series
    from harnesslab.views.html import write_page
    from harnesslab.views.sheet import page

    places = places or (Path("reports"),)
    panels = [pages.history(*series) for series in by_series(folders.past_runs(list(places))).items()]
    file = write_page(out or places[0] / "history.html", pages.page("Reliability over time", panels, {}))
    click.echo("\n\n".join(page(sheet.lines()) for _, sheet in panels) + f"\nReport: {file}")


def _reads_attempts(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--encoding", metavar="NAME", help="The file's encoding. Default: detected."),
        click.option(
            "--mode",
            metavar="MODE",
            help="end_to_end if each case is a whole task, or isolated for steps alone.",
        ),
        click.option("--judged", is_flag=True, help="The truth is a model's verdict."),
        click.option(
            "--step", "steps", multiple=True, metavar="NAME", help="In traces, a span that is a step."
        ),
        click.option("--threshold", type=float, metavar="X", help="The least score that counts as right."),
        click.option("--check", metavar="NAME", help="The score or column that production acts on."),
        click.option("--truth", metavar="NAME", help="The score or column that says what is right, or none."),
        click.option("--mix", multiple=True, metavar="TAG=SHARE", help="A tag's share of production."),
        click.option(
            "--result", "results", multiple=True, metavar="STEP", help="A step that tasks are judged by."
        ),
        click.option("--variant", metavar="NAME", help="The variant to use, if the file holds several."),
        click.option(
            "--separate-cases", is_flag=True, help="Equal case ids in different steps are unrelated."
        ),
        click.option(
            "--column", multiple=True, metavar="OURS=THEIRS", help="Read a column under another name."
        ),
        click.argument("file", type=PATH),
    ):
        command = decorate(command)
    return command


def _task(
    file: Path,
    column: tuple[str, ...],
    separate_cases: bool,
    variant: str | None,
    mix: tuple[str, ...],
    results: tuple[str, ...],
    **log: Any,
) -> "Task":
    from harnesslab.analysis.compose import compose
    from harnesslab.files.attempts_file import read_attempts

    if (file / "run.json").exists() or (file / "attempts.csv").exists():
        from harnesslab.lab import folders

        if not (column or separate_cases or variant or mix or results or any(log.values())):
            return folders.task_of(file)
        file /= "attempts.csv"
    pairs = [pair.partition("=") for pair in column]
    if not all(ours and theirs for ours, _, theirs in pairs):
        raise InputError("--column takes OURS=THEIRS, such as --column case=task_id.")
    try:
        shares = {tag: float(share) for tag, share in (pair.rsplit("=", 1) for pair in mix)}
    except ValueError:
        raise InputError("--mix takes TAG=SHARE, such as --mix hard=0.1.") from None
    attempts = read_attempts(file, columns={ours: theirs for ours, _, theirs in pairs}, **log)
    return compose(
        attempts,
        results=results or None,
        shared_cases=False if separate_cases else None,
        variant=variant,
        mix=shares or None,
    )


@main.command()
@_reads_attempts
@JSON
def analyze(as_json: bool, **source: Any) -> None:
    """Print the analysis of the attempts in FILE."""
    task = _task(**source)
    click.echo(json.dumps(task.to_dict(), indent=2) if as_json else str(task))


@main.command()
@_reads_attempts
@click.option(
    "-o", "--out", type=PATH, required=True, metavar="OUT", help="The .html or .docx file to write."
)
@click.option(
    "--target", type=float, metavar="P", help="The share of tasks that must be correct, such as 0.98."
)
@click.option(
    "--volume", type=int, default=1000, metavar="N", help="Count outcomes in N tasks. Default: 1000."
)
@click.option("--title", default="Reliability report", metavar="TEXT", help="The report's heading.")
@click.option("--description", metavar="TEXT", help="What the pipeline does, for the reader.")
@SILENT_COST
@ESCALATION_COST
@BASELINE
@click.option("--whole", type=PATH, metavar="FILE", help="Whole runs, to test the prediction against.")
@NO_CASE_TEXT
def report(
    file: Path,
    out: Path,
    target: float | None,
    volume: int,
    title: str,
    description: str | None,
    silent_cost: float | None,
    escalation_cost: float | None,
    baseline: Path | None,
    whole: Path | None,
    no_case_text: bool,
    **source: Any,
) -> None:
    """Write the report for the attempts in FILE."""
    from harnesslab.analysis.compare.validate import validate
    from harnesslab.analysis.report import write

    if out.resolve() in [path.resolve() for path in (file, baseline, whole) if path]:
        raise InputError(f"{out}: the report would overwrite the attempts.")
    task = _task(file, **source)
    whole_source = source | {"mode": "end_to_end"} if source["mode"] else source
    written = write.report(
        task,
        out,
        target=target,
        volume=volume,
        title=title,
        description=description,
        silent_cost=silent_cost,
        escalation_cost=escalation_cost,
        baseline=_task(baseline, **source) if baseline else None,
        validation=validate(task, _task(whole, **whole_source)) if whole else None,
        case_text=not no_case_text,
    )
    click.echo(f"Report: {written}")


@main.command()
@_reads_attempts
@click.option("--min-correct", type=float, metavar="P", help="The least share of correct tasks.")
@click.option("--max-silent", type=float, metavar="P", help="The largest share of silently wrong tasks.")
@click.option("--max-escalated", type=float, metavar="P", help="The largest share sent to a person.")
@click.option("--max-cost", type=float, metavar="USD", help="The most that a task's model calls may cost.")
@click.option("--max-p95", type=float, metavar="SECONDS", help="The time that 95% of tasks must finish in.")
@BASELINE
@click.option(
    "--tolerance", default=0.05, metavar="P", help="The loss since the baseline to rule out. Default: 0.05."
)
@SILENT_COST
@ESCALATION_COST
@click.option("--allow-undecided", is_flag=True, help="Exit 0 unless there is evidence of a failure.")
@click.option("--markdown", type=PATH, metavar="OUT", help="Also write a summary for a pull request.")
@NO_CASE_TEXT
@click.option("--allow-stale", is_flag=True, help="Accept reused replies that were over a day old.")
@JSON
def gate(
    file: Path, baseline: Path | None, markdown: Path | None, no_case_text: bool, as_json: bool, **source: Any
) -> None:
    """Exit 0 if the attempts in FILE clear every bar, 1 if they miss one, and 3 if they cannot tell yet."""
    from harnesslab.analysis.compare.gate import gate as gate_task
    from harnesslab.views.html import write_page
    from harnesslab.views.sheet import page

    bars = {name: source.pop(name) for name in BARS}
    if baseline is None and all(limit is None for limit in bars.values()):
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in BARS)
        raise InputError(f"A gate needs a bar: {flags} or --baseline.")
    options = {name: source.pop(name) for name in GATE_OPTIONS}
    before = _task(baseline, **source) if baseline else None
    result = gate_task(_task(file, **source), baseline=before, **bars, **options)
    if markdown:
        write_page(markdown, result.markdown(case_text=not no_case_text), MARKDOWN_SUFFIXES)
    sheet = result.describe(case_text=not no_case_text)
    click.echo(
        json.dumps(result.to_dict(case_text=not no_case_text), indent=2) if as_json else page(sheet.lines())
    )
    raise SystemExit(result.exit_code)
