"""`dryrig schema`."""

from __future__ import annotations

import json

import click


@click.command()
@click.option("--config", "for_config", is_flag=True, help="Print the schema of dryrig.toml instead.")
def schema(for_config: bool) -> None:
    """Print the JSON Schema of case files, for use in an editor.

    \b
    Example:
      dryrig schema > dryrig.schema.json
    """
    from dryrig.cases.schema import case_schema, config_schema

    click.echo(json.dumps(config_schema() if for_config else case_schema(), indent=2))
