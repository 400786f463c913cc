"""What planning has to be told about the actions, which it otherwise treats alike."""

from msgspec import Struct


class Block(Struct, frozen=True):
    """An action's block, or another that an action interprets."""

    scripts: tuple[str, ...] | None = None
    """The keys that hold shell scripts. Empty if the block itself is one."""
    names: tuple[str, ...] = ()
    """The names that its expressions can use, beyond the usual."""


class Dialect(Struct, frozen=True):
    actions: dict[str, Block]
    others: dict[str, Block]
