"""Publishes the MQTT sink's messages, and keeps its retained ones for a broker that loses them."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from typing import NamedTuple

from paho.mqtt.client import Client

from .mqtt_connection import TIMEOUT_SECONDS, BrokerConnection
from .mqtt_window import Acknowledgement

log = logging.getLogger("streamseg.mqtt")


class _Publication(NamedTuple):
    topic: str
    payload: str | bytes
    retain: bool


class MqttPublisher:
    """The broker must accept events and states, which are queued. Metadata is sent without waiting."""

    def __init__(self, client_id: str, status_topic: str, configure_client: Callable[[Client], None]) -> None:
        self._retained, self._retained_lock = {status_topic: "online"}, threading.Lock()
        self._pending: dict[_Publication, Acknowledgement | None] = {}
        """The publications that the broker has not accepted; None if not in flight."""
        self._has_logged_denial = False
        self.connection = BrokerConnection(client_id, configure_client, self._republish_retained)

    def copy_retained(self) -> dict[str, str]:
        return self._retained.copy()

    def discard_retained(self, topic: str) -> None:
        """Stop republishing `topic`. The broker keeps it."""
        with self._retained_lock:
            self._retained.pop(topic, None)

    def set_metadata(self, payloads: Mapping[str, str]) -> None:
        """Publish those of `payloads`, by topic, that have changed."""
        with self._retained_lock:
            for topic, payload in payloads.items():
                if self._retained.get(topic) != payload:
                    self._retained[topic] = payload
                    self.publish_metadata(topic, payload)

    def enqueue_state(self, topic: str, payload: str) -> None:
        with self._retained_lock:
            self._retained[topic] = payload
        self._pending.pop(_Publication(topic, "OFF" if payload == "ON" else "ON", True), None)  # superseded
        self._pending[_Publication(topic, payload, True)] = None

    def enqueue_event(self, topic: str, payload: bytes) -> None:
        self._pending[_Publication(topic, payload, False)] = None

    def clear_pending(self) -> None:
        self._pending = {}

    def flush_pending(self) -> None:
        """Raises OSError unless the broker accepts all of `_pending`. A retry repeats only the rest."""
        in_flight = {
            publication: acknowledgement
            or self.connection.publish(publication.topic, publication.payload, retain=publication.retain)
            for publication, acknowledgement in self._pending.items()
        }
        done, cause = wait(in_flight.values(), TIMEOUT_SECONDS).done, None
        for publication, acknowledgement in in_flight.items():
            if acknowledgement not in done:
                self._pending[publication], cause = acknowledgement, "the broker does not acknowledge"
            elif (reason := acknowledgement.result()).is_failure:
                self._pending[publication] = None
                cause = f"the broker denied publishing to {publication.topic}: {str(reason).lower()}"
            else:
                del self._pending[publication]
        if cause:
            raise OSError(cause)

    def _republish_retained(self) -> None:
        with self._retained_lock:  # a restarted broker may have lost its retained messages
            for topic, payload in self._retained.items():
                self.publish_metadata(topic, payload)

    def publish_metadata(self, topic: str, payload: str) -> Acknowledgement:
        """Publish a retained message whose denial is logged, and does not block the events."""

        def log_denial(done: Acknowledgement) -> None:
            if done.result().is_failure and not self._has_logged_denial:
                self._has_logged_denial = True
                log.warning("the MQTT broker denied publishing to %s: %s", topic, str(done.result()).lower())

        acknowledgement = self.connection.publish(topic, payload, retain=True)
        acknowledgement.add_done_callback(log_denial)
        return acknowledgement
