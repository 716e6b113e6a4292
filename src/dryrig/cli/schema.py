"""`dryrig schema`."""

from __future__ import annotations

import json

import click


@click.command()
@click.option("--config", "of_config", is_flag=True, help="The schema of dryrig.toml, in place of that of case files.")
def schema(of_config: bool) -> None:
    """Print a JSON Schema of case files, for editors.

    \b
    Example:
      dryrig schema > dryrig.schema.json
    """
    from dryrig.cases.schema import case_schema, config_schema

    click.echo(json.dumps(config_schema() if of_config else case_schema(), indent=2))
