"""Process-wide settings. Each field is automatically a TOML key and an environment variable."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from streamseg.config.shards import parse_shard
from streamseg.core.addresses import parse_address, parse_endpoint


class ServiceSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """For a field that is None, `run` chooses the default by whether any source is live."""

    publish: str | None = None
    """The ZeroMQ endpoint for events."""
    replay: str | None = None
    """The replay endpoint. The default is the port after `publish`."""
    key: str | None = None
    """The publisher's secret key file."""
    allow: str | None = None
    """A file of the public keys of the clients that may connect."""
    insecure: bool = False
    """Allow publishing on a non-loopback address without keys."""
    http: str | None = None
    """HOST:PORT for the page, metrics and health checks."""
    token: str | None = None
    """A file with the access token for the page and its API."""
    open_metrics: bool = False
    """Serve /metrics without the token."""
    http_hosts: str = ""
    """Additional host names that the page accepts, comma-separated."""
    state: str | None = None
    """The state directory, which stores the journal and the learned tags."""
    keep_days: Annotated[float, Meta(gt=0, le=36_500)] = 90.0
    keep_megabytes: Annotated[float, Meta(ge=1, le=1e9)] = 2000.0
    """The journal's oldest events and shots are deleted when either limit is exceeded."""
    keep_clip_days: Annotated[float, Meta(gt=0, le=36_500)] = 30.0
    keep_clip_megabytes: Annotated[float, Meta(ge=1, le=1e9)] = 10_000.0
    """The oldest clips are deleted when either limit is exceeded."""
    shard: str = "0/1"
    """I/N: process only the streams assigned to worker I of N."""
    log_format: Literal["text", "json"] = "text"

    def __post_init__(self) -> None:
        for endpoint in (self.publish, self.replay):
            if endpoint is not None:
                parse_endpoint(endpoint)
        parse_shard(self.shard)
        if self.http is not None:
            parse_address(self.http)

    def list_differences(self, other: ServiceSettings) -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) != getattr(other, name)]
