"""`completion`: the scripts that make Tab work, and the answer to each Tab.

Click's own scripts split `host=web` at the `=`, and put a space after `host=`.
"""

from pathlib import Path

import click
from click.shell_completion import ShellComplete, split_arg_string

from utils.about import PROGRAM
from utils.cli.assembly import Program

_BASH = """\
_alpacon_gateway() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(
    PROGRAM completion bash --line="${COMP_LINE:0:COMP_POINT}" --replacing="$2" 2>/dev/null)
  case ${COMPREPLY[0]} in *[=:]) compopt -o nospace 2>/dev/null ;; esac
}
complete -o default -F _alpacon_gateway PROGRAM"""
_ZSH = """\
_alpacon_gateway() {
  local -a found
  found=(${(f)"$(PROGRAM completion zsh --line="${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
  (( $#found )) || { _files; return }
  compadd -U -Q -S '' -- ${(M)found:#*[=:]}
  compadd -U -Q -- ${found:#*[=:]}
}
compdef _alpacon_gateway PROGRAM"""
_FISH = """\
function __alpacon_gateway
  PROGRAM completion fish --line (commandline -cp) 2>/dev/null | string match -r '.+'
  or __fish_complete_path (commandline -ct)
end
complete -c PROGRAM -f -a '(__alpacon_gateway)'"""
_SCRIPTS = {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}


@click.command()
@click.argument("shell", type=click.Choice(list(_SCRIPTS)))
@click.option("--line", hidden=True)
@click.option("--replacing", hidden=True)
@click.pass_obj
def completion(program: Program, shell: str, line: str | None, replacing: str | None) -> None:
    """Print the script that makes Tab work in your shell.

    \b
    bash:  eval "$(alpacon-gateway completion bash)"
    zsh:   eval "$(alpacon-gateway completion zsh)"
    fish:  alpacon-gateway completion fish | source
    """
    if line is None:
        click.echo(_SCRIPTS[shell].replace("PROGRAM", PROGRAM))
        return
    # With a character added, a line that ends in a space has an empty last word.
    *words, typed = split_arg_string(f"{line}_")
    typed = typed[:-1]
    root = click.get_current_context().find_root().command
    completer = ShellComplete(root, {"obj": program.assembly}, PROGRAM, "")
    items = [] if "--" in words else completer.get_completions(words[1:], typed)
    found = [str(item.value) for item in items if item.type == "plain"]
    # Offered nothing, the shell offers files. In `cp`, a file that fits goes before a host.
    fits_a_file = any(path.name.startswith(typed) for path in Path().iterdir())
    if fits_a_file and all(word.endswith(":") for word in found):
        return
    if typed.startswith("-") and "=" in typed:
        found = [f"{typed.partition('=')[0]}={value}" for value in found]
    # Bash replaces only what follows the last = or : of the word.
    kept = 0 if replacing is None else max(len(typed) - len(replacing), 0)
    click.echo("".join(f"{word[kept:]}\n" for word in found), nl=False)
