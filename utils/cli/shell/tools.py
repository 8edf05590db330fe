"""`tools`, and the help for one tool."""

import json

import click

from utils.cli import options
from utils.cli.assembly import Program
from utils.cli.shell.suggestions import tool_names
from utils.handler.declaration import ToolSpec
from utils.shaping.values import Json

_IN_THE_SHELL = {
    "timeout": "Seconds to wait; default: to the end",
    "max_chars": "Default: no limit",
}


@click.command()
@click.argument("query", nargs=-1, shell_complete=tool_names)
@options.as_json
@click.pass_obj
def tools(program: Program, query: tuple[str, ...], as_json: bool) -> None:
    """List the tools, search them, or show one by name."""
    from utils.cli.rendering import print_rows
    from utils.handler.search import search

    known, asked = program.tools(), " ".join(query)
    specs = list(known.values())
    if asked:
        specs = [known[asked]] if asked in known else search(specs, asked)[:10]
    rows = [{"name": s.name, "effect": s.effect, "description": s.description} for s in specs]
    if as_json:
        schemas = ({"toolset": spec.toolset, "input_schema": spec.schema} for spec in specs)
        click.echo(json.dumps([row | more for row, more in zip(rows, schemas, strict=True)]))
    elif asked in known:
        click.echo(help_for(known[asked], click.get_current_context()))
    else:
        print_rows(rows)


def help_for(spec: ToolSpec, context: click.Context) -> str:
    formatter = context.make_formatter()
    formatter.write_usage(f"{context.find_root().info_name} call {spec.name}", "[KEY=VALUE]...")
    formatter.write_paragraph()
    with formatter.indentation():
        formatter.write_text(f"{spec.description} Effect: {spec.effect}.")
    if properties := spec.schema["properties"]:
        with formatter.section("Arguments"):
            formatter.write_dl(
                [
                    (f"{name}={_form_of(schema)}", _explanation(spec, name, schema))
                    for name, schema in properties.items()
                ]
            )
    return formatter.getvalue().rstrip()


def _form_of(schema: Json) -> str:
    if "enum" in schema:
        return "|".join(map(str, schema["enum"]))
    if schema["type"] == "array":
        return "JSON" if schema["items"]["type"] == "object" else f"{_form_of(schema['items'])},..."
    forms = {"string": "TEXT", "boolean": "true|false", "object": "JSON"}
    return forms.get(schema["type"], "NUMBER")


def _explanation(spec: ToolSpec, name: str, schema: Json) -> str:
    parameter = spec.parameters[name]
    notes = [_IN_THE_SHELL.get(name) or schema.get("description", "")]
    if fields := schema.get("items", schema).get("properties"):
        notes.append(f"Keys: {', '.join(fields)}")
    if parameter.required:
        notes.append(f"[required, or {parameter.alias}]" if parameter.alias else "[required]")
    elif "default" in schema:
        notes.append(f"[default: {json.dumps(schema['default'])}]")
    return "  ".join(filter(None, notes))
