"""The MQTT sink's topic names and its Home Assistant discovery entries."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

DEVICE_CLASSES = {
    "black": "problem",
    "frozen": "problem",
    "bars": "problem",
    "silence": "problem",
    "covered": "tamper",
    "defocused": "tamper",
    "moved": "tamper",
    "blinded": "tamper",
    "lighting": None,
    "activity": "motion",
}
_COMPONENTS = ("binary_sensor", "image", "switch")
_RESERVED_TOPIC_LEVELS = ("online", "events", "status", "armed", "snapshot", "zones")


class Sensor(NamedTuple):
    condition: str
    zone: str | None = None

    @property
    def subtopic(self) -> str:
        level = quote(self.condition, safe="") or "%"
        if level in _RESERVED_TOPIC_LEVELS:
            level = f"%{ord(level[0]):02X}{level[1:]}"
        return level if self.zone is None else f"zones/{self.zone}/{level}"


class Topics:
    """A `build_*_discovery` method returns a topic and its payload; nothing if `discovery` is None."""

    def __init__(self, prefix: str, client_id: str, discovery: str | None) -> None:
        self._prefix, self._client_id, self._discovery = prefix, client_id, discovery
        self.status, self.owners = f"{prefix}/{client_id}/status", f"{prefix}/status/owners"
        self.command_filters = [f"{prefix}/armed/set", f"{prefix}/+/armed/set"]
        self.retained_filters = [f"{prefix}/+/+", f"{prefix}/+/zones/+/+", f"{self.owners}/+"]
        if discovery:
            self.retained_filters += [f"{discovery}/{component}/+/+/config" for component in _COMPONENTS]

    def get_topic(self, stream: str, subtopic: str) -> str:
        return f"{self._prefix}/{stream}/{subtopic}"

    def get_armed_topic(self, stream: str | None) -> str:
        return self.get_topic(stream, "armed") if stream else f"{self.status}/armed"

    def parse_command_topic(self, topic: str) -> str | None:
        """Return the stream that `topic` arms, or None for all."""
        return topic.removesuffix("armed/set").removeprefix(self._prefix).strip("/") or None

    def find_sensors(self, stream: str, topics: Collection[str]) -> list[Sensor]:
        """Return the built-in and zone sensors of `stream` whose state topic is in `topics`."""
        sensors = [Sensor(name) for name in DEVICE_CLASSES if self.get_topic(stream, name) in topics]
        return sensors + [sensor for topic in topics if (sensor := self._parse_zone_topic(stream, topic))]

    def _parse_zone_topic(self, stream: str, topic: str) -> Sensor | None:
        match = re.fullmatch(re.escape(self.get_topic(stream, "zones")) + "/([^/]+)/([^/]+)", topic)
        return Sensor(unquote(match[2]), match[1]) if match else None

    def is_stream_topic(self, stream: str, topic: str) -> bool:
        """Whether `topic` is a state, snapshot, discovery or owner topic of `stream`."""
        parent, _, level = topic.rpartition("/")
        device_id = self._get_device_id(stream)
        return (
            (parent == f"{self._prefix}/{stream}" and level != "status")  # a client id may equal `stream`
            or self._parse_zone_topic(stream, topic) is not None
            or topic == f"{self.owners}/{stream}"
            or topic.startswith(tuple(f"{self._discovery}/{name}/{device_id}/" for name in _COMPONENTS))
        )

    def find_owned_streams(self, retained: dict[str, bytes]) -> set[str]:
        """A stream's owner is the status topic in its owner topic, or else in its discovery entries."""
        owners, discovered_owners = {}, {}
        for topic, payload in retained.items():
            parent, _, stream = topic.rpartition("/")
            if parent == self.owners:
                owners[stream] = payload.decode(errors="replace")
            elif topic.startswith(f"{self._discovery}/binary_sensor/"):
                with suppress(ValueError, LookupError, TypeError):  # not a discovery entry of streamseg
                    config = json.loads(payload)
                    discovered_owners[str(config["device"]["name"])] = config["availability"][0]["topic"]
        return {stream for stream, owner in (discovered_owners | owners).items() if owner == self.status}

    def build_sensor_discovery(self, stream: str, sensor: Sensor) -> dict[str, str]:
        # The conditions of a stream that is down are unknown.
        online = {"topic": self.get_topic(stream, "online")}
        online |= {"payload_available": "ON", "payload_not_available": "OFF"}
        return self._build_discovery(
            "binary_sensor",
            stream,
            sensor.subtopic,
            name=sensor.condition.capitalize() + (f" {sensor.zone}" if sensor.zone else ""),
            state_topic=self.get_topic(stream, sensor.subtopic),
            device_class=DEVICE_CLASSES.get(sensor.condition),
            availability=[{"topic": self.status}, online],
        )

    def build_online_discovery(self, stream: str) -> dict[str, str]:
        topic = self.get_topic(stream, "online")
        return self._build_discovery(
            "binary_sensor", stream, "online", name="Online", state_topic=topic, device_class="connectivity"
        )

    def build_snapshot_discovery(self, stream: str) -> dict[str, str]:
        topic = self.get_topic(stream, "snapshot")
        return self._build_discovery(
            "image", stream, "snapshot", name="Snapshot", image_topic=topic, content_type="image/jpeg"
        )

    def build_switch_discovery(self, stream: str | None) -> dict[str, str]:
        topic = self.get_armed_topic(stream)
        command_topic = f"{topic if stream else f'{self._prefix}/armed'}/set"
        return self._build_discovery(
            "switch", stream, "armed", name="Armed", state_topic=topic, command_topic=command_topic, qos=1
        )

    def _build_discovery(
        self, component: str, stream: str | None, subtopic: str, **fields: object
    ) -> dict[str, str]:
        """The entity belongs to the device of `stream`, or for None to that of this client."""
        if not self._discovery:
            return {}
        # An entity id has no "-", so the last "-" of `unique_id` separates the two ids unambiguously.
        device_id = self._get_device_id(stream or f"{self._client_id}/status")
        entity_id = _escape_id(subtopic, "[^a-zA-Z0-9]")
        config = {
            "unique_id": f"{device_id}-{entity_id}",
            "availability": [{"topic": self.status}],
            "availability_mode": "all",
            "device": {
                "identifiers": [device_id],
                "name": stream or self._client_id,
                "manufacturer": "streamseg",
            },
        }
        return {f"{self._discovery}/{component}/{device_id}/{entity_id}/config": json.dumps(config | fields)}

    def _get_device_id(self, stream: str) -> str:
        return _escape_id(f"{self._prefix}/{stream}", "[^a-zA-Z0-9-]")


def _escape_id(text: str, pattern: str) -> str:
    """Replace each match with `_HEX_`, so that `a.b` and `a_b` get different Home Assistant ids."""
    return re.sub(pattern, lambda match: f"_{ord(match[0]):x}_", text)
