"""The command line. Commands import what they need when they run, so `--help` stays quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stowage.cli import (
    agent,
    calibrate,
    completion,
    controller,
    discover,
    doctor,
    logs,
    nodes,
    plan,
    release,
    report,
    sandbox,
    teams,
    unlabel,
    verify,
    why,
)
from stowage.cli import exec as execute
from stowage.cli.import_ import import_command
from stowage.errors import StowageError

# Plain help, because Rich's help shows every flag as if it took a <bool> value.
app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(discover.discover)
app.command()(plan.plan)
app.command()(nodes.nodes)
app.command()(why.why)
app.command()(teams.teams)
app.command()(logs.logs)
app.command()(doctor.doctor)
app.command("import")(import_command)
app.command()(report.report)
app.command()(calibrate.calibrate)
app.command()(verify.verify)
app.command()(release.release)
app.command()(unlabel.unlabel)
app.command("exec", context_settings=execute.SETTINGS)(execute.exec_command)
app.command()(agent.agent)
app.command()(controller.controller)
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("stowage-operator"))
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find GPUs that can run a model, split it across them, and start it there."""


def _run_as_plugin() -> None:
    """Runs without Typer's completion options, whose script would replace kubectl's own."""
    command = typer.main.get_command(app)
    command.params = [each for each in command.params if "completion" not in (each.name or "")]
    command(prog_name="kubectl stowage")


def complete_for_kubectl() -> None:
    completion.answer_kubectl(app)


def main() -> None:
    try:
        if Path(sys.argv[0]).stem == "kubectl-stowage":
            _run_as_plugin()
        else:
            app()
    except StowageError as error:
        print(f"stowage: {error}", file=sys.stderr)
        sys.exit(2)
