"""What programs can depend on, as plain values."""

import inspect

import typer.main

import dso_branch
from dso_branch.cli import app
from dso_branch.settings.loading import setting_fields
from dso_branch.solver.features.catalogue import FEATURES
from dso_branch.solver.rule_files import shipped_names


def surface():
    functions = {name: getattr(dso_branch, name) for name in dso_branch.__all__ if name != "UserError"}
    return {
        "functions": {
            name: [f"{p.name} {p.kind.name} {p.default!r}" for p in inspect.signature(function).parameters.values()]
            for name, function in functions.items()
        },
        "flags": {
            name: [flag for option in command.params for flag in (*option.opts, *option.secondary_opts)]
            for name, command in typer.main.get_command(app).commands.items()
        },
        "settings": list(setting_fields()),
        "features": list(FEATURES),
        "rules": shipped_names(),
    }
