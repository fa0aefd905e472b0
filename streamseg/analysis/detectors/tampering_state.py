"""What the tampering detector stores across restarts."""

import msgspec

STATE_NAME = "tampering"


class StoredView(msgspec.Struct, frozen=True):
    luma: bytes
    """An analysis image as little-endian float16."""
    chroma_std: float


class TamperingState(msgspec.Struct, frozen=True):
    views: list[StoredView] = []
    """The running mean, then the baselines from the oldest to the newest."""
    fault: str | None = None
    """The condition whose real end has not been reported."""
    is_accepted: bool = False
    """The next frame becomes the reference view, and ends `fault`."""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, data: bytes | None) -> TamperingState:
        return msgspec.msgpack.decode(data, type=cls) if data else cls()
