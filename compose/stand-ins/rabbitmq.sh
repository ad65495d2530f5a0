#!/bin/sh
# RabbitMQ reads the official image's variables by itself, so this only gives up root.
set -eu
case $1 in
    rabbitmq*) [ "$(id -u)" != 0 ] || exec setpriv --reuid rabbitmq --regid rabbitmq --clear-groups "$@" ;;
esac
exec "$@"
