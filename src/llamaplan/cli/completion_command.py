from typing import Annotated, Literal

from cyclopts import Parameter

from llamaplan.cli.app import build_app


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], Parameter(help="The shell to write for.")], /
) -> None:
    """Print the script that completes commands and options in a shell.

    Load it from your shell's start-up file. Examples:

        source <(llamaplan completion bash)
        llamaplan completion zsh > ~/.zfunc/_llamaplan
        llamaplan completion fish | source
    """
    print(build_app().generate_completion(shell=shell))
