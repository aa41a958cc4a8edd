"""The command line: parse, call, print. Imports are lazy, so that `--help` is fast."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal
lazy from importlib import metadata

import typer

from kexp.cli.terminal import Verbosity, set_verbosity
from kexp.core.errors import InputError
from kexp.core.paths import expand_user
lazy from kexp.cli.compare import print_comparison
lazy from kexp.cli.completion import list_override_completions, list_reproduction_completions
lazy from kexp.cli.listing import format_listing
lazy from kexp.cli.predict import predict
lazy from kexp.cli.rebuild import rebuild
lazy from kexp.cli.run import print_config, run_reproductions, run_study
lazy from kexp.config.study import read_study
lazy from kexp.execution.compare import compare_runs
lazy from kexp.execution.run import RunOptions

EXIT_JOB_FAILED, EXIT_BAD_INPUT, EXIT_INTERRUPTED = 1, 2, 130
MAX_WORKERS = 256

app = typer.Typer(
    help="Run kernel and least-squares learning experiments.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _complete_override(context: typer.Context, incomplete: str) -> list[str]:
    return list_override_completions(incomplete, context.params.get("config_dir"))


def _complete_reproduction(context: typer.Context) -> list[str]:
    return list_reproduction_completions(context.params.get("config_dir"))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"kexp {metadata.version('kexp')}")
        raise typer.Exit


def _apply_verbosity(context: typer.Context, option: typer.CallbackParam, is_set: bool) -> bool:
    """Apply -v or -q, which may precede or follow the command's name."""
    if is_set:
        verbosity = Verbosity[str(option.name).upper()]
        if context.meta.setdefault("verbosity", verbosity) is not verbosity:
            raise InputError("--verbose and --quiet contradict each other. Give only one of them.")
        set_verbosity(verbosity)
    return is_set


Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose", "-v", callback=_apply_verbosity, help="Print each job, and every note."
    ),
]
Quiet = Annotated[
    bool,
    typer.Option(
        "--quiet", "-q", callback=_apply_verbosity, help="Print only errors and warnings."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...",
        help="Overrides, such as model=krr model.sigma=0.5.",
        autocompletion=_complete_override,
    ),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The output directory.")]
Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=MAX_WORKERS, help="Worker processes on this machine."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
]
ConfigDir = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Your own configs, which override the packaged ones."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check and list the jobs and their data; fit nothing.")
]
Force = Annotated[bool, typer.Option("--force", help="Run finished jobs again too.")]


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """The options' callbacks apply them."""


@app.command()
def run(
    overrides: Overrides = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Run a grid, such as model=krr,rff.")
    ] = False,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    config_dir: ConfigDir = None,
    dry_run: DryRun = False,
    force: Force = False,
    cfg: Annotated[
        Literal["job"] | None, typer.Option(help="Print the resolved config; fit nothing.")
    ] = None,
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """Fit and score a model, or a grid of them. Finished jobs are not run twice."""
    study = read_study(overrides or [], config_dir, multirun)
    if cfg is not None:
        print_config(study)
        return
    options = RunOptions(jobs, scheduler, force)
    rows = run_study(study, expand_user(out) if out else None, options, dry_run)
    if any(row["status"] != "ok" for row in rows):
        raise typer.Exit(EXIT_JOB_FAILED)


@app.command()
def reproduce(
    name: Annotated[
        str,
        typer.Argument(
            help="An experiment from `kexp list`, or all.", autocompletion=_complete_reproduction
        ),
    ],
    overrides: Overrides = None,
    out: Out = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    config_dir: ConfigDir = None,
    dry_run: DryRun = False,
    force: Force = False,
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """Redraw a published figure, and test its claims."""
    directory = expand_user(out) if out else Path("outputs", "reproduce")
    options = RunOptions(jobs, scheduler, force)
    rows = run_reproductions(name, overrides or [], config_dir, directory, options, dry_run)
    # Divergence can be an experiment's expected result, so it is not a failure here.
    if any(row["status"] == "failed" for row in rows):
        raise typer.Exit(EXIT_JOB_FAILED)


@app.command("predict")
def predict_rows(
    run: Annotated[Path, typer.Argument(help="A single run's directory, or its model.npz.")],
    rows: Annotated[Path, typer.Argument(help="A table with the columns that the model read.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[data.KEY=VALUE]...", help="Its layout, such as data.skip_rows=3."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The CSV to write, or else standard output.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Forecast N steps past a series' end, or simulate N inputs."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """Apply a saved model to new rows."""
    predict(
        expand_user(run),
        expand_user(rows),
        overrides or [],
        expand_user(out) if out else None,
        force,
        steps,
    )


@app.command()
def report(
    directory: Annotated[Path, typer.Argument(help="A directory that run or reproduce wrote.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[plot.KEY=VALUE]...", help="Such as plot.format=pdf."),
    ] = None,
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """Rebuild a run's tables and figures, fitting nothing."""
    rebuild(expand_user(directory), overrides or [])


@app.command()
def compare(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Directories that run wrote.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")] = Path(
        "outputs", "comparison"
    ),
    metric: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column of results.csv; rmse or accuracy by default."),
    ] = None,
    maximize: Annotated[
        bool, typer.Option("--maximize", help="Higher is better, for a metric of your own.")
    ] = False,
    figure_format: Annotated[
        Literal["png", "pdf", "svg"], typer.Option("--format", help="Also draw the ranks as this.")
    ] = "png",
    verbose: Verbose = False,
    quiet: Quiet = False,
) -> None:
    """Merge runs into a table of models by data sets, and rank the models."""
    runs, out = [expand_user(directory) for directory in directories], expand_user(out)
    print_comparison(compare_runs(runs, out, metric, maximize, figure_format), out)


@app.command("list")
def list_options(
    name: Annotated[str | None, typer.Argument(help="A group, or one of its options.")] = None,
    config_dir: ConfigDir = None,
) -> None:
    """List the models, data and experiments, or explain the keys of one."""
    print(format_listing(name, config_dir))


def main() -> None:
    # Imports create many long-lived objects, which the collector would traverse repeatedly.
    # Workers, which allocate the large arrays, set their own threshold.
    gc.set_threshold(1_000_000)
    # A character that the terminal cannot encode must not abort a run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="kexp")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    finally:
        gc.freeze()  # skips the collection at exit
