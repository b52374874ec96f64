#!/bin/sh
# Starts the broker of docker-compose.yml with one user, tdstream, whose password is TDSTREAM_TOKEN.
set -eu
umask 077

# The shell writes the password and mosquitto_passwd hashes it in place, so no command line shows it.
printf 'tdstream:%s\n' "$TDSTREAM_TOKEN" > /mosquitto/data/passwords
mosquitto_passwd -U /mosquitto/data/passwords
exec mosquitto -c /mosquitto/config/mosquitto.conf
