"""Whether the tools, resources and prompts on offer cover the recorded ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tests.contract.client import Client
from tests.contract.outcomes import Json, Outcome, brief


def accepts(schema: Any, param: Json, root: Json) -> bool:
    """Tell whether a JSON Schema admits the contract parameter's type and values."""
    if not isinstance(schema, dict):
        return bool(schema)
    if "$ref" in schema:
        target: Any = root
        for part in schema["$ref"].split("/")[1:]:
            target = target.get(part, {})
        return accepts(target, param, root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        variants = [param | {"enum": [value]} for value in param.get("enum", [])] or [param]
        return all(any(accepts(option, v, root) for option in options) for v in variants)
    declared: Any = schema.get("type") or param["type"]
    types = {declared} if isinstance(declared, str) else set(declared)
    if param["type"] not in types and not (param["type"] == "integer" and "number" in types):
        return False
    if "enum" in schema and any(value not in schema["enum"] for value in param.get("enum", [])):
        return False
    return "items" not in param or accepts(schema.get("items", {}), {"type": param["items"]}, root)


def newly_required(required: Sequence[str], params: Json) -> list[str]:
    names = [name for name in required if not params.get(name, {}).get("required")]
    return [f"requires {name}, which the contract does not" for name in names]


def tool_problems(tool: Json, listed: Json | None) -> list[str]:
    if listed is None:
        return ["not listed"]
    schema = listed.get("inputSchema", {})
    properties = schema.get("properties", {})
    problems = newly_required(schema.get("required", []), tool["params"])
    for name, param in tool["params"].items():
        if name not in properties:
            problems.append(f"lacks parameter {name}")
        elif not accepts(properties[name], param, schema):
            problems.append(f"{name}: {brief(properties[name])} does not admit {brief(param)}")
    return problems


def prompt_problems(prompt: Json, listed: Json | None) -> list[str]:
    if listed is None:
        return ["not listed"]
    arguments = {argument["name"]: argument for argument in listed.get("arguments") or []}
    required = [name for name, argument in arguments.items() if argument.get("required")]
    missing = [f"lacks argument {name}" for name in prompt["arguments"] if name not in arguments]
    return missing + newly_required(required, prompt["arguments"])


def check_listings(
    client: Client, tools: list[Json], resources: list[Json], prompts: list[Json]
) -> Iterator[Outcome]:
    listed = client.list_all("tools/list", "tools", "name")
    for tool in tools:
        yield f"tool {tool['name']}", tool_problems(tool, listed.get(tool["name"]))
    listed = client.list_all("resources/list", "resources", "uri")
    listed |= client.list_all("resources/templates/list", "resourceTemplates", "uriTemplate")
    for resource in resources:
        yield f"resource {resource['uri']}", [] if resource["uri"] in listed else ["not listed"]
    listed = client.list_all("prompts/list", "prompts", "name")
    for prompt in prompts:
        yield f"prompt {prompt['name']}", prompt_problems(prompt, listed.get(prompt["name"]))
