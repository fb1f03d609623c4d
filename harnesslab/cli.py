"""The `harnesslab` command."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import harnesslab as hl
from harnesslab.lab.launch import launch
from harnesslab.lab.starter import write_starter
from harnesslab.stats.task import Task

PATH = click.Path(path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (hl.InputError, hl.RunStopped) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2 if isinstance(error, hl.InputError) else 1)


@click.group(cls=_Commands)
@click.version_option(package_name="harnesslab-reliability")
def main() -> None:
    """Measure the steps of an LLM pipeline, and predict how often the whole task succeeds."""


@main.command()
@click.argument("folder", metavar="DIR", type=PATH)
def init(folder: Path) -> None:
    """Write the notebooks, pipelines and golden sets into DIR."""
    write_starter(folder)
    click.echo(
        f"Wrote {folder}. For a first report, with no key:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  harnesslab run notebooks/reliability.ipynb\n"
        "For your own pipeline, start from notebooks/pipelines/my_pipeline.py."
    )


@main.command()
@click.argument("notebook", type=PATH)
@click.option(
    "-p", "parameters", nargs=2, multiple=True, metavar="NAME VALUE", help="Set a notebook parameter."
)
@click.option("--out", type=PATH, metavar="DIR", help="The output folder. Default: a new one under reports/.")
@click.option("--resume", is_flag=True, help="Reuse the replies already stored in DIR.")
def run(notebook: Path, parameters: tuple[tuple[str, str], ...], out: Path | None, resume: bool) -> None:
    """Run NOTEBOOK, and save it with its report, summary, attempts and replies."""
    folder = launch(notebook, parameters, out, resume=resume)
    if (folder / "summary.txt").is_file():
        click.echo((folder / "summary.txt").read_text(encoding="utf-8").partition("\n\n")[0])
    click.echo(
        f"Report: {folder / 'report.html'}" if (folder / "report.html").is_file() else f"Saved in {folder}"
    )


def _reads_attempts(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--mix", multiple=True, metavar="TAG=SHARE", help="A tag's share of production."),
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
    file: Path, column: tuple[str, ...], separate_cases: bool, variant: str | None, mix: tuple[str, ...]
) -> Task:
    pairs = [one.partition("=") for one in column]
    if not all(ours and theirs for ours, _, theirs in pairs):
        raise hl.InputError("--column takes OURS=THEIRS, such as --column case=task_id.")
    try:
        shares = {tag: float(share) for tag, share in (one.rsplit("=", 1) for one in mix)}
    except ValueError:
        raise hl.InputError("--mix takes TAG=SHARE, such as --mix hard=0.1.") from None
    attempts = hl.read_attempts(file, columns={ours: theirs for ours, _, theirs in pairs})
    return hl.compose(attempts, shared_cases=not separate_cases, variant=variant, mix=shares or None)


@main.command()
@_reads_attempts
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON, and nothing else.")
def analyze(as_json: bool, **source: Any) -> None:
    """Print the analysis of the attempts in FILE."""
    task = _task(**source)
    click.echo(json.dumps(task.to_dict(), indent=2) if as_json else str(task))


@main.command()
@_reads_attempts
@click.option("-o", "--out", type=PATH, required=True, metavar="OUT", help="The HTML file to write.")
@click.option(
    "--target", type=float, metavar="P", help="The share of tasks that must be correct, such as 0.98."
)
@click.option(
    "--volume", type=int, default=1000, metavar="N", help="Count outcomes in N tasks. Default: 1000."
)
def report(out: Path, target: float | None, volume: int, **source: Any) -> None:
    """Write the report for the attempts in FILE."""
    if out.resolve() == source["file"].resolve():
        raise hl.InputError(f"{out}: the report would overwrite the attempts.")
    click.echo(f"Report: {hl.report(_task(**source), out, target=target, volume=volume)}")
