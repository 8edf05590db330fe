"""The sweep's scenes for the file tools."""

from tests.support import WEB

ARGUMENTS = {
    "execute_file": {"path": "/srv/run.sh", "content": "hostname", "write_file": True},
    "edit_remote_file": {"old": "debug", "new": "fresh"},
    "search_remote_files": {"grep": "port"},
    "write_remote_file": {"path": "/srv/fresh"},
    "webftp_download_file": {"local_file_path": "saved", "remote_file_path": "/etc/os-release"},
    "webftp_bulk_download": {"local_file_path": "saved"},
}
SHOWS = {
    "webftp_check_status": "Done.",
    "read_remote_file": "port = 8080",
    "search_remote_files": "2:port = 8080",
    "list_remote_files": "/etc/app/app.conf",
    "compare_remote_file": "51 bytes",
    "webftp_uploads_list": "/srv/staged",
    "webftp_downloads_list": "/srv/staged",
}
"""What each read must show."""
STATUS = {}
"""Where it is not success."""


async def stage(sim, gateway, tool):
    """Makes what the tool needs, and returns its ids by argument name."""
    if "webftp" in tool:
        staged = {"path": "/srv/staged", "content": tool, "allow_overwrite": True}
        await gateway.data("write_remote_file", server_id=WEB, **staged)
    if tool == "undo_remote_edit":
        edit = {"path": "/etc/app/app.conf", "old": "debug", "new": "staged"}
        return {
            "run_id": (await gateway.call("edit_remote_file", hosts="web-01", **edit))["run_id"]
        }
    return {}
