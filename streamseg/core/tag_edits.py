"""The edits that a user can request. Tags are given by id."""

import msgspec


class AcceptView(msgspec.Struct, frozen=True, tag=True):
    """Makes a camera's current view its reference view."""


class RenameTag(msgspec.Struct, frozen=True, tag=True):
    id: str
    name: str | None


class MergeTag(msgspec.Struct, frozen=True, tag=True):
    id: str
    into: str


class UnmergeTag(msgspec.Struct, frozen=True, tag=True):
    id: str


class DeleteTag(msgspec.Struct, frozen=True, tag=True):
    id: str


class MoveShot(msgspec.Struct, frozen=True, tag=True):
    """`into` is None for a new tag."""

    shot: int
    into: str | None


TagEdit = RenameTag | MergeTag | UnmergeTag | DeleteTag | MoveShot
StreamEdit = TagEdit | AcceptView
