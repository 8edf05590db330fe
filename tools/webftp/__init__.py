"""Files on servers: reading, searching, comparing, editing, uploading and downloading."""

from tools.webftp import (
    bulk_upload,
    comparing,
    downloads,
    listing,
    reading,
    records,
    searching,
    uploads,
    writing,
)

__all__ = [
    "bulk_upload",
    "comparing",
    "downloads",
    "listing",
    "reading",
    "records",
    "searching",
    "uploads",
    "writing",
]
