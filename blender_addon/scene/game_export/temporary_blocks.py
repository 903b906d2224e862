"""The lifetime and the names of the data-blocks that exist only during an export."""

from contextlib import ExitStack

import bpy

from ..state import find_by_uid

TEMPORARY_NAME = "Piying export"  # until `borrow_name` is called


def schedule_removal(block: bpy.types.ID, blocks: bpy.types.bpy_prop_collection, cleanup: ExitStack) -> None:
    """Remove `block` from `blocks`, a collection of `bpy.data`, when `cleanup` exits, unless it is already removed."""
    session_uid = block.session_uid

    def remove_block() -> None:
        if existing_block := find_by_uid(blocks, session_uid):
            bpy.data.batch_remove([existing_block])

    cleanup.callback(remove_block)


def borrow_name(block: bpy.types.ID, name: str, blocks: bpy.types.bpy_prop_collection, cleanup: ExitStack) -> None:
    """Rename `block` to `name`, and schedule its removal. A local data-block with `name` is renamed until then."""
    name_owner = blocks.get((name, None))
    if name_owner and name_owner != block:
        cleanup.callback(setattr, name_owner, "name", name)
        name_owner.name = "Piying original"
    block.name = name
    schedule_removal(block, blocks, cleanup)
