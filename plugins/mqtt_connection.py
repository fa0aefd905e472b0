"""A connection to an MQTT broker that reports the result of each publication."""

import logging
import ssl
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from .mqtt_window import Acknowledgement, SendWindow

log = logging.getLogger("streamseg.mqtt")

TIMEOUT_SECONDS = 5.0
_RETAINED_IDLE_SECONDS = 0.3  # MQTT does not mark the last retained message of a subscription
_UNSUPPORTED_PROTOCOL_VERSION = 132
_MQTT_5 = MQTTProtocolVersion.MQTTv5
_MQTT_311 = MQTTProtocolVersion.MQTTv311


def _call_handler(handler: Callable[[MQTTMessage], None], _: Client, __: Any, message: MQTTMessage) -> None:
    handler(message)


class BrokerConnection:
    """Uses MQTT 5, whose acknowledgements have reason codes, or 3.1.1 if the broker rejects that.

    `configure_client` sets the address, credentials and will. `on_connected` runs in the network thread.
    """

    def __init__(
        self, client_id: str, configure_client: Callable[[Client], None], on_connected: Callable[[], None]
    ) -> None:
        self._client_id, self._configure_client, self._on_connected = (
            client_id,
            configure_client,
            on_connected,
        )
        self._condition = threading.Condition()
        self.is_connected = self._has_connack = self._is_protocol_rejected = False
        self._error = "no response; check host, port and tls"
        self._handlers: dict[str, Callable[[MQTTMessage], None]] = {}
        self._client = self._create_client(_MQTT_5)
        self._window = SendWindow()

    def wait_until_connected(self) -> None:
        """Start connecting if necessary. Raises OSError, with the cause, after a timeout."""
        for _ in (_MQTT_5, _MQTT_311):
            if self._is_protocol_rejected:
                self._switch_protocol()
            self._client.loop_start()
            with self._condition:
                if not self._condition.wait_for(
                    lambda: self.is_connected or self._is_protocol_rejected, TIMEOUT_SECONDS
                ):
                    break
            if self.is_connected:
                return
        raise OSError(f"not connected to the broker: {self._error}")

    def publish(self, topic: str, payload: str | bytes, *, retain: bool) -> Acknowledgement:
        """Publish at QoS 1. An unacknowledged message is retransmitted after a reconnection."""
        return self._window.publish(topic, payload, retain=retain)

    def publish_unacknowledged(self, topic: str, payload: bytes) -> None:
        """Publish a retained message at QoS 0. At QoS 1, an oversized one would break every reconnection."""
        self._client.publish(topic, payload, retain=True)

    def subscribe(self, topic_filters: Sequence[str], handler: Callable[[MQTTMessage], None]) -> None:
        """Call it before connecting. `handler` runs in the network thread."""
        self._handlers |= dict.fromkeys(topic_filters, handler)

    def read_retained(self, topic_filters: Sequence[str]) -> dict[str, bytes]:
        """Return retained payloads by topic. Topics that the broker does not let us read are missing."""
        messages, subscribed, retained = SimpleQueue[MQTTMessage](), threading.Event(), {}
        self._client.on_message = lambda _, __, message: messages.put(message) if message.retain else None
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.subscribe([(topic_filter, 0) for topic_filter in topic_filters])
        subscribed.wait(TIMEOUT_SECONDS)
        with suppress(Empty):
            while True:
                message = messages.get(timeout=_RETAINED_IDLE_SECONDS)
                retained[message.topic] = bytes(message.payload)
        self._client.unsubscribe(list(topic_filters))
        return retained

    def close(self) -> None:
        self._stop_client()
        self._window.close()

    def _stop_client(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _create_client(self, protocol: MQTTProtocolVersion) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol)
        client.reconnect_delay_set(1, 10)
        client.max_inflight_messages = 0  # no limit, because `SendWindow` applies its own
        client.on_connect, client.on_disconnect = self._handle_connack, self._handle_disconnect
        client.on_connect_fail, client.on_publish = self._handle_connect_failure, self._handle_puback
        self._configure_client(client)
        return client

    def _switch_protocol(self) -> None:
        """Alternate, so that a proxy that closes connections during an outage causes no lasting downgrade."""
        self._stop_client()
        self._window.pause()
        self.is_connected = self._has_connack = self._is_protocol_rejected = False
        self._client = self._create_client(_MQTT_311 if self._client.protocol == _MQTT_5 else _MQTT_5)

    def _handle_puback(self, client: Client, data: Any, message_id: int, reason: ReasonCode, _: Any) -> None:
        self._window.record_acknowledgement(message_id, reason)

    def _handle_connack(
        self, client: Client, data: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if not reason.is_failure:
            if client.protocol != _MQTT_5:
                log.info("the broker does not support MQTT 5, so it cannot report denied publications")
            for topic_filter, handler in self._handlers.items():
                client.message_callback_add(topic_filter, partial(_call_handler, handler))
                client.subscribe(topic_filter, qos=1)
            self._window.resume(client, getattr(properties, "ReceiveMaximum", None))
            self._on_connected()
        with self._condition:
            self._error = str(reason).lower() if reason.is_failure else "the connection was lost"
            self._has_connack, self.is_connected = True, not reason.is_failure
            self._is_protocol_rejected = reason.value == _UNSUPPORTED_PROTOCOL_VERSION
            self._condition.notify_all()

    def _handle_disconnect(self, *_: Any) -> None:
        self._window.pause()
        with self._condition:
            if not self._has_connack:  # some brokers reject a protocol version by closing the connection
                self._is_protocol_rejected = True
                self._error = "it closed the connection; check port and tls"
            self.is_connected = self._has_connack = False
            self._condition.notify_all()

    def _handle_connect_failure(self, *_: Any) -> None:
        match sys.exception():  # paho calls this from its exception handler, without the exception
            case ssl.SSLCertVerificationError() as error:
                self._error = f"its TLS certificate is not trusted: {error.verify_message}"
            case ssl.SSLError() as error:
                self._error = f"the TLS handshake failed ({error.reason}); check port and tls"
            case OSError() as error:
                self._error = f"{(error.strerror or 'no response').lower()}; check host, port and tls"
