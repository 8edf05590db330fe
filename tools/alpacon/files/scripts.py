"""Every command that the gateway writes, in POSIX sh for dash and BusyBox.

The first line names the job and gives its values, so a reviewer sees at once what differs from
the last time. A script reports in lines that begin with MARK, and only those are believed.
"""

import hashlib
import re
import shlex
from dataclasses import dataclass, field

MARK = "alpacon-gateway: "
LEAD_LINES = 200
"""How many lines before an excerpt come with it, so that a secret's start is seen."""

_SAY = r"""
export LC_ALL=C
say() { printf 'alpacon-gateway: %s\n' "$*"; }
stop() { say "$@"; exit 1; }
say began
"""

_TEXT = r"""
unpacked() {
  case $start in
    1f8b*) gzip -dc ;;
    425a683?3141*) bzip2 -dc ;;
    fd377a58*) xz -dc ;;
    28b52ffd*) zstd -dc ;;
    fffe*|feff*) iconv -f UTF-16 -t UTF-8 ;;
    *) tail -c +$((skip + 1)) ;;
  esac < "$file" 2>/dev/null
}
text() { { unpacked && say end of file; } | tr -d '\000'; }
first_bytes() { od -An -tx1 -N16 "$file" | tr -d ' '; }
"""

# Colours are dropped first, as the gateway drops them. The line before a match, and those that
# open a private key or a YAML block, come along so that the gateway can tell a secret.
_MATCHES = r"""
matches() {
  sed "s/$(printf '\033')\[[0-9;]*[A-Za-z]//g" |
    grep "$options" -B $((context + 1)) -A "$context" -e "$pattern" \
      -e 'alpacon-gateway: end of file$' -e '-----(BEGIN|END) ' -e ': +[|>][-+0-9]*[^!-~]*$'
}
"""

_ONE_FILE = r"""
ls -dL "$file" >/dev/null || stop unreachable
[ -f "$file" ] || stop not_a_file
[ -r "$file" ] || stop unreadable
"""

_EXCERPT = r"""
size=$(stat -L -c %s "$file") start=$(first_bytes) skip=0 lines=-1
# A huge file's lines are not counted, and its tail is reached without reading the rest.
if [ "$size" -gt 268435456 ] && [ -z "$pattern" ]; then
  [ "$tail" = 0 ] || skip=$((size - 16777216))
fi
if [ "$tail" != 0 ] || { [ -z "$pattern" ] && [ "$size" -le 268435456 ]; }; then
  lines=$(unpacked | tr -d '\000' | grep -ac '')
fi
[ "$tail" = 0 ] || first=$((lines > tail ? lines - tail + 1 : 1))
before=$((first > lead ? first - lead - 1 : 0))
say file "$size" "$before" "$lines" "$skip" "$start"
text | tail -n +$((before + 1)) | matches | awk -v first=$((first - before)) -v count="$count" '
  count && $0 + 0 >= first + count { print "alpacon-gateway: end of range"; exit }
  $0 + 0 < first { $0 = substr($0, 1, 300) }
  /^[0-9]/' | "$keep" -c "$most"
echo; say done
"""

_NAMES = r"""
name() { printf %s "$file" | tr '\n' '?'; }
IFS=
if [ -d "$path" ]; then set -- "${path%/}"/* "${path%/}"/.[!.]*; else set -- $path; fi
unset IFS
# A pattern matches nothing in a folder that may not be read, which is not the same as no file.
folder=${path%%[*?[]*}; [ -d "$path" ] || folder=${folder%/*}
ls "${folder:-/}" 2>&1 >/dev/null | grep -qi denied && stop unreadable
"""

_SEARCH = r"""
skip=0
{
  for file; do
    [ -f "$file" ] || continue
    [ -r "$file" ] || { say unreadable "$(name)"; continue; }
    start=$(first_bytes)
    say file "$start" "$(name)"
    text | matches
  done
  say searched
} | head -c "$most"
echo; say done
"""

_LIST = r"""
for file; do
  if [ -e "$file" ] || [ -L "$file" ]; then printf '%s\0' "$file"; fi
done | xargs -0 -r stat -c '%A %U %G %s %Y %n' | head -c "$most"
echo; say done
"""

_DIGEST = r"""
say file "$(stat -L -c '%s %a %U:%G' "$file")" "$(sha256sum < "$file")"
say done
"""

_STAGE = r"""
say stage "$(mktemp -d "${TMPDIR:-/tmp}/alpacon-gateway.stage.$target.XXXXXX")"
say done
"""

# A writer announces itself with a folder, and goes on only if it then sees no other writer.
_TURN = r"""
for tool in sha256sum stat find readlink; do
  command -v $tool >/dev/null || stop unsupported $tool
done
ours=${TMPDIR:-/tmp}/alpacon-gateway near= tries=0
work=$ours.turn.$$
trap 'cd /; rm -rf "$work" "$stage" "$near"' EXIT
trap : HUP INT TERM
others() {
  for turn in $(find "$ours".turn.* -maxdepth 0 -mmin -31 2>/dev/null); do
    if [ ! -d "/proc/${turn##*.}" ]; then rm -rf "$turn" 2>/dev/null
    elif [ "$turn" != "$work" ]; then echo "$turn"; fi
  done
}
while rm -rf "$work"; mkdir -m 700 "$work" || stop no_room; [ -n "$(others)" ]; do
  rmdir "$work"
  [ $((tries += 1)) -lt 200 ] || stop busy "$(others)"
  sleep 0.$((($$ + tries) % 3 + 1))
done
# Remove what interrupted writes left: those to this path, and any that are a day old.
for old in "$ours.stage.$target".*; do [ "$old" = "$stage" ] || rm -rf "$old" 2>/dev/null; done
find "$ours".stage.* "$ours".turn.* -maxdepth 0 -mtime +0 -exec rm -rf {} + 2>/dev/null
digest() { sha256sum < "$1" | cut -c1-64; }
"""

_PUT = r"""
about() { stat -c '%a %u %g' "$file"; }
follow_link() { if [ -L "$file" ]; then file=$(readlink -f "$file"); fi; }
make_near() {
  rm -rf "$near"; near=${file%/*}/.alpacon-gateway.new
  rm -rf "$near" 2>/dev/null && mkdir -m 700 "$near" 2>/dev/null
}
create() { make_near && cp -R "$1" "$near/new" && mv "$near/new" "$file"; }
by_rename() {
  [ "$(stat -c %h "$file")" = 1 ] && make_near && cp -a "$file" "$near/new" 2>/dev/null &&
    cat "$1" > "$near/new" && chmod "${was%% *}" "$near/new" && sync "$near/new" &&
    [ "$(file=$near/new; about)" = "$was" ] && mv -f "$near/new" "$file"
}
# The file grows first and shrinks last, so a full disk stops this before an old byte is touched.
overwrite() {
  tail -c +$(($(stat -c %s "$file") + 1)) "$1" >> "$file" && cat "$1" 1<> "$file" &&
    dd if=/dev/null of="$file" bs=1 seek="$(stat -c %s "$1")" 2>/dev/null
}
in_place() {
  backup=$(mktemp "$ours.backup.XXXXXX") || return
  cat "$file" > "$backup" || { rm -f "$backup"; return 1; }
  say backup "$backup"
  overwrite "$1"; failed=$?
  [ $failed = 0 ] || overwrite "$backup" || cmp -s "$backup" "$file" || stop damaged "$backup"
  [ "$(about)" = "$was" ] || chmod "${was%% *}" "$file"
  rm -f "$backup"; say backup
  return $failed
}
put() { was=$(about); by_rename "$1" || in_place "$1"; }
"""

_EXPECTED = r"""
follow_link
if [ -e "$file" ]; then
  [ -f "$file" ] || stop not_a_file
  [ -r "$file" ] && [ -w "$file" ] || stop not_writable
  if [ "$expected" != any ]; then
    case $(digest "$file") in "$expected") ;; "$wanted") stop already ;; *) stop changed ;; esac
  fi
elif [ "$expected" != any ]; then stop changed
fi
"""

_FROM_STAGE = r"""
mv "$stage/new" "$work/new" || stop overtaken
"""

_FROM_SPLICE = r"""
{
  [ "$keep_first" = 0 ] || head -c "$keep_first" "$file"
  printf %s "${NEW_BYTES-}" | base64 -d
  [ "$keep_last" = 0 ] || tail -c "$keep_last" "$file"
} > "$work/new" || stop no_room
unset NEW_BYTES
"""

_ARRIVED = r"""
[ "$(digest "$work/new")" = "$wanted" ] || stop garbled
"""

_SWAP = r"""
if [ ! -e "$file" ]; then
  chmod 644 "$work/new" && create "$work/new" || stop not_written
else
  [ -z "$validate" ] || cat "$file" > "$work/old" || stop no_room
  put "$work/new" || stop not_written
fi
"""

_VALIDATE = r"""
rm -rf "$near" "$work/new"; unset LC_ALL
if ! sh -c "$validate" < /dev/null > "$work/said" 2>&1; then
  tail -n 200 "$work/said" | awk '{ print "| " (length($0) > 2000 ? "[a long line]" : $0) }'
  put "$work/old" && stop invalid
  mv "$work/old" "$ours.backup.$$"; stop not_restored "$ours.backup.$$"
fi
"""

_UNPACK = r"""
mkdir "$work/tree" && cd "$work/tree" && tar -xzf ../new && rm ../new || stop no_room
if [ "$whole" = yes ] && [ ! -e "$folder" ] && [ ! -L "$folder" ]; then
  file=$folder; create "$work/tree" || stop not_written
  say done; exit
fi
find . -type f | cut -c3- > ../files
if [ "$overwrite" = no ]; then
  while IFS= read -r name; do
    if [ -e "$folder/$name" ] || [ -L "$folder/$name" ]; then say exists "$name"; fi
  done < ../files | head -n 1000 | grep . && stop taken
fi
find . -type d | while IFS= read -r name; do
  [ -d "$folder/$name" ] || mkdir "$folder/$name" || exit
done || stop not_written
refused=0
while IFS= read -r name; do
  file=$folder/$name; follow_link
  if [ ! -e "$file" ]; then create "./$name"
  else [ -f "$file" ] && [ -r "$file" ] && [ -w "$file" ] && put "./$name"
  fi || { say refused "$name"; refused=1; }
done < ../files
say done; exit $refused
"""

_DONE = "\nsay done\n"


@dataclass(frozen=True)
class Script:
    line: str
    purpose: str
    env: dict[str, str] = field(default_factory=dict)

    def body(self) -> dict[str, object]:
        """The fields of a request that submits it."""
        return {
            "shell": "system",
            "line": self.line,
            "purpose": self.purpose[:2000],
            "env": self.env or None,
        }


def quoted(text: str) -> str:
    """One word to a shell. Without a shell, no part of it reads as `;`, `&&` or `||`."""
    return re.sub(r"(;|&&|\|\|)(?=\s)", r"\1''", shlex.quote(text))


def _line(job: str, *parts: str, **values: str | int) -> str:
    # `set` is no program, so a host without a shell fails there and runs none of the rest.
    assignments = " ".join(f"{name}={quoted(str(value))}" for name, value in values.items())
    body = "\n".join(part.strip("\n") for part in (_SAY, *parts))
    return f"set -u && alpacon_gateway={job} {assignments}\n{body}"


def _target(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class LineFilter:
    """For `grep -E`. It lets through at least the lines that the caller's pattern matches."""

    pattern: str = ""
    ignore_case: bool = False
    context: int = 0

    def values(self) -> dict[str, str | int]:
        options = "-naEi" if self.ignore_case else "-naE"
        return {"pattern": self.pattern, "options": options, "context": self.context}


def excerpt(
    path: str, wanted: LineFilter, *, first: int, count: int, tail: int, most: int, keep: str
) -> Script:
    """Numbered lines. `keep` says which end, `head` or `tail`, survives past `most` bytes."""
    matches = _MATCHES if wanted.pattern else "matches() { grep -na ''; }"
    window = {"first": first, "count": count, "tail": tail, "lead": LEAD_LINES}
    values = wanted.values() | window
    values |= {"most": most, "keep": keep}
    line = _line("excerpt", _TEXT, matches, _ONE_FILE, _EXCERPT, file=path, **values)
    return Script(line, f"Read part of {path}. It changes nothing.")


def search(path: str, wanted: LineFilter, most: int) -> Script:
    line = _line(
        "search", _TEXT, _MATCHES, _NAMES, _SEARCH, path=path, **wanted.values(), most=most
    )
    return Script(line, f"Search {path} for matching lines. It changes nothing.")


def listing(path: str, most: int) -> Script:
    return Script(_line("list", _NAMES, _LIST, path=path, most=most), f"List {path}.")


def digest(path: str) -> Script:
    line = _line("digest", _ONE_FILE, _DIGEST, file=path)
    return Script(line, f"Take the checksum of {path}. It changes nothing.")


def stage(path: str) -> Script:
    purpose = f"Make a private temporary folder, from which {path} will be written safely."
    return Script(_line("stage", _STAGE, target=_target(path)), purpose)


@dataclass(frozen=True)
class Splice:
    """New content, as the bytes that go between the old file's start and end."""

    keep_first: int
    base64: str
    keep_last: int


def replace(path: str, expected: str, wanted: str, new: Splice | str, validate: str) -> Script:
    """`expected` is a sha256 or `any`. `new` is a splice, or the folder of a stage."""
    values: dict[str, str | int] = {"validate": validate, "expected": expected, "wanted": wanted}
    if isinstance(new, Splice):
        # The bytes go in env, where secrets belong: a line is shown to reviewers and logged.
        source, env = _FROM_SPLICE, {"NEW_BYTES": new.base64} if new.base64 else {}
        values |= {"keep_first": new.keep_first, "keep_last": new.keep_last, "stage": ""}
    else:
        source, env = _FROM_STAGE, {}
        values["stage"] = new
    steps = [_TURN, _PUT, _EXPECTED, source, _ARRIVED, _SWAP, *([_VALIDATE] if validate else [])]
    line = _line("replace", *steps, _DONE, file=path, **values, target=_target(path))
    check = " If the validate command then fails, the old file is put back." if validate else ""
    return Script(line, f"Replace {path}, keeping its owner, mode and links.{check}", env)


def unpack(folder: str, stage: str, wanted: str, *, overwrite: bool, whole: bool) -> Script:
    """Put the files of a staged archive in a folder. If `whole`, the archive is that folder."""
    values = {
        "folder": folder,
        "overwrite": "yes" if overwrite else "no",
        "whole": "yes" if whole else "no",
        "wanted": wanted,
        "stage": stage,
        "target": _target(folder),
    }
    line = _line("unpack", _TURN, _PUT, _FROM_STAGE, _ARRIVED, _UNPACK, **values)
    effect = "replacing those of the same name" if overwrite else "replacing none"
    return Script(line, f"Put uploaded files in {folder}, {effect}.")
