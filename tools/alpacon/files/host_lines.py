"""Numbered lines as a host's script printed them, put back in order and masked."""

import re
from dataclasses import dataclass, field

from tools.alpacon.files.scripts import MARK

_NUMBERED = re.compile(r"(\d+)[:-]")
_END_OF_FILE = f"{MARK}end of file"


@dataclass
class HostLines:
    """Some lines of one file."""

    skipped: int = 0
    """The lines before the one that the host numbered 1."""
    numbers: list[int] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    total: int | None = None
    """The file's number of lines, if its end was reached."""

    def add(self, printed: str) -> None:
        if not (numbered := _NUMBERED.match(printed)):
            return
        number, line = int(numbered[1]) + self.skipped, printed[numbered.end() :]
        if number == 1:
            line = line.removeprefix("\ufeff")
        self.total = None
        if line.endswith(_END_OF_FILE):  # it follows the file's last byte, newline or not
            line = line.removesuffix(_END_OF_FILE)
            self.total = number if line else number - 1
        else:
            line += "\n"
        if line:
            self.numbers.append(number)
            self.lines.append(line)

    @property
    def text(self) -> str:
        return "".join(self.lines)
