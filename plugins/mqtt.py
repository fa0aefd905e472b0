"""A sink for an MQTT broker: events, conditions as retained state, snapshots and arming switches."""

import logging
import re
import socket
from collections.abc import Mapping, Set
from concurrent.futures import wait

import msgspec
from paho.mqtt.client import Client, MQTTMessage

from streamseg import Event, SinkContext, UsageError

from .mqtt_connection import TIMEOUT_SECONDS
from .mqtt_publisher import MqttPublisher
from .mqtt_topics import DEVICE_CLASSES, Sensor, Topics

log = logging.getLogger("streamseg.mqtt")


class Mqtt:
    """`discovery` is Home Assistant's prefix, or false for none. `tls` is true, or the path of a CA file."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int | None = None,
        username: str | None = None,
        password: str | None = None,
        tls: bool | str = False,
        prefix: str = "streamseg",
        client_id: str | None = None,
        discovery: str | bool = "homeassistant",
        snapshots: bool = True,
        arming: bool = True,
    ) -> None:
        client_id = client_id or f"streamseg-{socket.gethostname()}"
        discovery = "homeassistant" if discovery is True else discovery
        for key, topic in (("prefix", prefix), ("client_id", client_id), ("discovery", discovery or "none")):
            if not isinstance(topic, str) or not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", topic):
                raise UsageError(f"{key}: expected letters, digits, '.', '_', '-' and '/'")
        if not isinstance(host, str) or not re.fullmatch(
            r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", host
        ):
            raise UsageError("host: expected a host name or an address; set the port with the key port")
        if port is not None and (not isinstance(port, int) or not 0 < port < 65536):
            raise UsageError("port: expected an integer from 1 to 65535")
        if not all(isinstance(text, str | None) for text in (username, password)) or (
            password and not username
        ):
            raise UsageError("username and password must be strings, and a password needs a username")
        if not isinstance(snapshots, bool) or not isinstance(arming, bool):
            raise UsageError("snapshots and arming must be true or false")
        self._topics = Topics(prefix, client_id, discovery or None)
        self._has_snapshots, self._has_arming = snapshots, arming
        self._context: SinkContext | None = None
        self._online: dict[str, bool] = {}
        """Whether each stream that has had an event is up."""
        self._sensors: dict[str, dict[Sensor, bool]] = {}
        """Whether each announced sensor of each stream is on."""
        self._assigned_streams: Set[str] | None = None
        self._last_event: Event | None = None

        def configure_client(client: Client) -> None:
            client.username_pw_set(username, password)
            if tls:
                try:
                    client.tls_set(None if tls is True else tls)
                except OSError as error:
                    raise UsageError(f"tls: cannot use the CA file {tls}: {error.strerror}") from None
            client.will_set(self._topics.status, "offline", qos=1, retain=True)
            client.connect_async(host, port or (8883 if tls else 1883), keepalive=15)

        self._publisher = MqttPublisher(client_id, self._topics.status, configure_client)
        self._connection = self._publisher.connection

    def set_context(self, context: SinkContext) -> None:
        self._context = context
        if self._has_arming:
            self._connection.subscribe(self._topics.command_filters, self._handle_command)

    def send(self, event: Event) -> None:
        self._connection.wait_until_connected()
        if event != self._last_event:  # otherwise it is a retry
            self._last_event = event
            self._publisher.clear_pending()
            if self._assigned_streams is None or event.stream in self._assigned_streams:
                self._apply_event(event)
            topic = self._topics.get_topic(event.stream, f"events/{event.type}")
            self._publisher.enqueue_event(topic, msgspec.json.encode(event))
        self._publisher.flush_pending()

    def set_streams(self, assigned: Set[str], configured: Set[str]) -> None:
        """Delete the retained topics of disabled sensors, and of own streams that no shard has."""
        self._assigned_streams, topics = assigned, self._topics
        self._connection.wait_until_connected()
        own_topics = {topic: payload.encode() for topic, payload in self._publisher.copy_retained().items()}
        retained = own_topics | self._connection.read_retained(topics.retained_filters)
        for stream in self._sensors.keys() - assigned:
            del self._sensors[stream]
            self._online.pop(stream, None)
            for topic in own_topics:
                if topics.is_stream_topic(stream, topic):
                    self._publisher.discard_retained(topic)
        obsolete_topics = [
            topic
            for stream in topics.find_owned_streams(retained) - configured
            # The owner is deleted last, so that the next start completes an interrupted deletion.
            for topic in sorted(retained, key=lambda topic: topic.startswith(topics.owners))
            if topics.is_stream_topic(stream, topic)
        ]
        for stream in assigned:
            for sensor in topics.find_sensors(stream, retained):
                if not self._is_enabled(stream, sensor):
                    self._sensors.get(stream, {}).pop(sensor, None)
                    obsolete_topics += topics.build_sensor_discovery(stream, sensor)
                    obsolete_topics.append(topics.get_topic(stream, sensor.subtopic))
        for topic in obsolete_topics:
            self._publisher.discard_retained(topic)
        wait([self._publisher.publish_metadata(topic, "") for topic in obsolete_topics], TIMEOUT_SECONDS)

    def set_arming(self, armed: Mapping[str, bool]) -> None:
        if not self._has_arming:
            return
        self._connection.wait_until_connected()
        switches: list[tuple[str | None, bool]] = [*armed.items(), (None, all(armed.values()))]
        for stream, is_armed in switches:
            if stream:
                self._register_stream(stream)
            state = {self._topics.get_armed_topic(stream): _format_state(is_armed)}
            self._publisher.set_metadata(self._topics.build_switch_discovery(stream) | state)

    def close(self) -> None:
        if self._connection.is_connected:
            wait([self._publisher.publish_metadata(self._topics.status, "offline")], 1)
        self._connection.close()

    def _handle_command(self, message: MQTTMessage) -> None:
        """Runs in the network thread. A retained command is ignored: each reconnection would repeat it."""
        stream, assigned = self._topics.parse_command_topic(message.topic), self._assigned_streams or set()
        payload = message.payload.strip().upper()
        if not self._context or message.retain or not payload or (stream and stream not in assigned):
            return
        if payload in (b"ON", b"OFF"):
            self._context.set_armed(stream, payload == b"ON")
        else:
            log.warning("ignoring a message on %s: expected ON or OFF", message.topic)

    def _register_stream(self, stream: str) -> None:
        self._sensors.setdefault(stream, {})
        self._publisher.set_metadata({f"{self._topics.owners}/{stream}": self._topics.status})

    def _apply_event(self, event: Event) -> None:
        """Fold `event` into its stream's state, and publish the retained topics that it affects."""
        stream, topics, publisher = event.stream, self._topics, self._publisher
        self._register_stream(stream)
        is_first_event = stream not in self._online
        if event.type.startswith("stream."):
            self._online[stream] = event.type not in ("stream.down", "stream.end")
        elif is_first_event:  # a sink that a reload created gets no `stream.up`
            self._online[stream] = not self._context or self._context.is_online(stream)
        if is_first_event:
            publisher.set_metadata(topics.build_online_discovery(stream))
            if self._context and self._has_snapshots:
                publisher.set_metadata(topics.build_snapshot_discovery(stream))
        # After `window.segments` all is sent again: the stream's previous worker may have overwritten it.
        if is_first_event or event.type in ("stream.up", "window.segments"):
            self._publish_all_sensors(stream)
        if is_first_event or event.type.startswith("stream.") or event.type == "window.segments":
            publisher.enqueue_state(topics.get_topic(stream, "online"), _format_state(self._online[stream]))
        if event.type == "condition.start" or event.type == "condition.end":
            # The end of a run is no evidence that the view has returned.
            is_on = event.type == "condition.start" or (
                DEVICE_CLASSES.get(event.condition) == "tamper"
                and event.reason in ("stream_end", "interrupted")
            )
            self._publish_sensor(stream, Sensor(event.condition, event.zone), is_on)
            if self._context and self._has_snapshots and (jpeg := self._context.read_snapshot(event)):
                self._connection.publish_unacknowledged(topics.get_topic(stream, "snapshot"), jpeg)

    def _publish_all_sensors(self, stream: str) -> None:
        states = dict.fromkeys(map(Sensor, DEVICE_CLASSES), False) | self._sensors[stream]
        if self._context:  # it also knows the conditions of earlier runs
            zone_sensors = [Sensor("activity", zone) for zone in self._context.list_zones(stream)]
            states = dict.fromkeys([*states, *zone_sensors], False)
            states |= {Sensor(e.condition, e.zone): True for e in self._context.list_open_conditions(stream)}
        for sensor, is_on in states.items():
            self._publish_sensor(stream, sensor, is_on)

    def _publish_sensor(self, stream: str, sensor: Sensor, is_on: bool) -> None:
        if sensor in self._sensors[stream] or self._is_enabled(stream, sensor):
            self._sensors[stream][sensor] = is_on
            self._publisher.set_metadata(self._topics.build_sensor_discovery(stream, sensor))
            self._publisher.enqueue_state(
                self._topics.get_topic(stream, sensor.subtopic), _format_state(is_on)
            )

    def _is_enabled(self, stream: str, sensor: Sensor) -> bool:
        """False if the rules exclude `sensor`, or for the activity of a zone that is not configured."""
        return self._context is None or (
            self._context.is_selected(*sensor)
            and (sensor.condition != "activity" or sensor.zone in (None, *self._context.list_zones(stream)))
        )


def _format_state(is_on: bool) -> str:
    return "ON" if is_on else "OFF"
