"""The rest pose and hierarchy of any armature, as arrays in world space: metres, Z up."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ...arrays import Array


@dataclass(frozen=True, eq=False)
class Rig:
    """Bones in the rest pose. A bone is identified by its index, and parents precede their children."""

    name: str  # for error messages
    bone_names: tuple[str, ...]
    parents: tuple[int, ...]  # -1 for a top-level bone
    heads: Array  # [bones, 3]
    tails: Array  # [bones, 3]; importers estimate these, so prefer a child's head where there is one
    is_deforming: Array  # [bones], bool
    origin: Array  # [3]: the position of the armature object
    orientation: Array  # [4]: the rotation of the armature object
    driven_bone_names: frozenset[str] = frozenset()  # helper bones whose constraints copy another bone's rotation

    @cached_property
    def bone_indices(self) -> dict[str, int]:
        return {name: bone for bone, name in enumerate(self.bone_names)}

    @cached_property
    def children(self) -> list[list[int]]:
        """The children of each bone. An extra last entry, at index -1, lists the top-level bones."""
        children: list[list[int]] = [[] for _ in range(len(self.bone_names) + 1)]
        for bone, parent in enumerate(self.parents):
            children[parent].append(bone)
        return children

    def get_ancestor_chain(self, bone: int) -> list[int]:
        """The bones from the top-level ancestor down to `bone`, inclusive."""
        chain = []
        while bone >= 0:
            chain.append(bone)
            bone = self.parents[bone]
        return chain[::-1]

    def include_ancestors(self, bones: Iterable[int]) -> list[int]:
        """`bones` and all their ancestors, in index order."""
        return sorted({ancestor for bone in bones for ancestor in self.get_ancestor_chain(bone)})

    def get_descendants(self, bone: int) -> list[int]:
        """The descendants of `bone` in breadth-first order."""
        descendants = list(self.children[bone])
        for descendant in descendants:
            descendants += self.children[descendant]
        return descendants

    def find_common_ancestor(self, first_bone: int, second_bone: int) -> int:
        """The lowest common ancestor, or -1 if there is none."""
        return max(set(self.get_ancestor_chain(first_bone)) & set(self.get_ancestor_chain(second_bone)), default=-1)

    def reparent_bones(self, parents: dict[int, int]) -> "Rig":
        """A rig of only the keys of `parents`, with its values as their parents. The bones get new indices."""
        order = sort_parents_first(parents)
        new_indices = {-1: -1} | {bone: index for index, bone in enumerate(order)}
        return replace(
            self,
            bone_names=tuple(self.bone_names[bone] for bone in order),
            parents=tuple(new_indices[parents[bone]] for bone in order),
            heads=self.heads[order],
            tails=self.tails[order],
            is_deforming=self.is_deforming[order],
        )


def sort_parents_first(parents: dict[int, int]) -> list[int]:
    """The keys of `parents` in breadth-first order, starting with those whose parent is -1."""
    children = defaultdict(list)
    for bone, parent in parents.items():
        children[parent].append(bone)
    order = list(children[-1])
    for bone in order:
        order += children[bone]
    return order
