"""Event delivery over ZeroMQ: wire protocol, CURVE keys, publisher, replay and subscriber."""
