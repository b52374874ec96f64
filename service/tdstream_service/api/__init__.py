"""The HTTP API and the MQTT gateway."""
