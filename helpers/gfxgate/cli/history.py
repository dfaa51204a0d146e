"""gfxgate history."""

from gfxgate.cli.parsing import Commands


def add_commands(commands: Commands) -> None:
    pass
