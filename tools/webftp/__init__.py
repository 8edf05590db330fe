"""Files on servers: reading, writing, uploading and downloading."""

from tools.webftp import downloads, records, text_files, uploads

__all__ = ["downloads", "records", "text_files", "uploads"]
