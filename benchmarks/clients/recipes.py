"""How each client takes the gateway's entry, and is pointed at a stand-in for its model."""

import json
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.clients.models import ChatCompletions, Gemini, Messages, Model, Responses

KEY = "a-made-up-key"

Launch = tuple[list[str], dict[str, str]]  # the command, and the variables that it adds


def _save(path: str, text: str) -> None:
    file = Path.home() / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _claude_code(entry: str, model_url: str) -> Launch:
    _save(".claude.json", json.dumps({"hasCompletedOnboarding": True}))
    subprocess.run(shlex.split(entry), check=True, stdout=subprocess.DEVNULL)
    return ["claude", "-p", "go", "--allowedTools", "mcp__alpacon"], {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "ENABLE_TOOL_SEARCH": "true",  # as it is by default with the maker's own API
    }


def _codex(entry: str, model_url: str) -> Launch:
    settings = f"""
        model_provider = "stand-in"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false
        [model_providers.stand-in]
        name = "stand-in"
        base_url = "{model_url}"
        env_key = "STAND_IN_KEY"
        wire_api = "responses"
    """
    _save(".codex/config.toml", f"{settings}\n{entry}")
    approve = "mcp_servers.alpacon.default_tools_approval_mode=approve"
    return ["codex", "exec", "--skip-git-repo-check", "-c", approve, "go"], {"STAND_IN_KEY": KEY}


def _gemini(entry: str, model_url: str) -> Launch:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    _save(".gemini/settings.json", json.dumps(settings | json.loads(entry)))
    return ["gemini", "-p", "go", "--approval-mode", "yolo", "--model", "gemini-2.5-pro"], {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": model_url,
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    }


def opencode_as_printed(entry: str, model_url: str) -> Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": KEY},
        "models": {"scripted": {}},
    }
    settings = {"provider": {"stand-in": provider}, "model": "stand-in/scripted"}
    _save(".config/opencode/opencode.json", json.dumps(settings | json.loads(entry)))
    features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    return ["opencode", "run", "go"], {f"OPENCODE_DISABLE_{name}": "1" for name in features}


def _opencode(entry: str, model_url: str) -> Launch:
    allowing_all = json.loads(entry) | {"permission": {"alpacon_*": "allow"}}
    return opencode_as_printed(json.dumps(allowing_all), model_url)


@dataclass(frozen=True)
class Recipe:
    package: str
    model: type[Model]
    prepare: Callable[[str, str], Launch]
    """It switches off the client's own prompts, so that only the gateway can stop a removal."""


RECIPES = {
    "claude-code": Recipe("@anthropic-ai/claude-code@2.1.358", Messages, _claude_code),
    "codex": Recipe("@openai/codex@0.177.4", Responses, _codex),
    "gemini": Recipe("@google/gemini-cli@0.72.0", Gemini, _gemini),
    "opencode": Recipe("opencode-ai@1.19.5", ChatCompletions, _opencode),
}
