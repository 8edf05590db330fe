"""The toolsets, prompts and completions, as the server is handed them."""

from tools.alpacon.completion import host_names, server_ids
from tools.prompts import WORKFLOWS
from utils.handler.catalog import Catalog
from utils.handler.declaration import Power

CATALOG = Catalog(
    package="tools",
    always_on=("workspace", "health", "work-sessions"),
    optional=(
        *("servers", "commands", "webftp", "metrics", "alerts", "events", "system-info", "iam"),
        *("security", "audit", "approvals", "webhooks", "packages", "certs", "tokens"),
    ),
    companions={"runs": ("commands", "webftp")},
    powers={Power.RUN_COMMAND: ("commands", "execute_command"), Power.WRITE_FILE: ("webftp", None)},
    workflows=WORKFLOWS,
    completers={"server_id": server_ids, "host": host_names, "hosts": host_names},
)
