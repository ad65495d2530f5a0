#!/usr/bin/env bash
# Runs one seed of the fault run on a private RabbitMQ cluster of three nodes, on loopback:
#
#   tests/cluster.sh cargo test --workspace --test it faults
#
# RabbitMQ's and Erlang's programs must be on PATH. The run calls this script again, with no arguments, to kill the
# node that leads the commands queue and to start it again.
set -euo pipefail

base=${ACKWELL_CLUSTER_PORT:-21700}

on_node() {
  local number=$1 home=$CLUSTER_DIR/$1
  shift
  env -i PATH="$PATH" HOME="$CLUSTER_DIR" LANG=C.UTF-8 ERL_EPMD_PORT="$base" ERL_EPMD_ADDRESS=127.0.0.1 \
    ERL_AFLAGS='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}' ERL_CRASH_DUMP_SECONDS=0 \
    RABBITMQ_NODENAME="node$number@localhost" RABBITMQ_DIST_PORT=$((base + 10 + number)) \
    RABBITMQ_CONF_ENV_FILE="$home/env.conf" RABBITMQ_CONFIG_FILE="$home/rabbitmq.config" \
    RABBITMQ_CONFIG_FILES="$home/conf.d" RABBITMQ_ADVANCED_CONFIG_FILE="$home/advanced.config" \
    RABBITMQ_ENABLED_PLUGINS_FILE="$home/plugins" RABBITMQ_MNESIA_BASE="$home/data" RABBITMQ_LOG_BASE="$home" \
    RABBITMQ_PID_FILE="$home/pid" RABBITMQ_LOGS=- \
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +sbwtdcpu none +sbwtdio none +stbt u' "$@"
}

start() {
  local log=$CLUSTER_DIR/$1/log
  : >"$log"
  on_node "$1" rabbitmq-server >>"$log" 2>&1 </dev/null &
  for _ in {1..360}; do
    grep -q 'Server startup complete' "$log" && return
    sleep 0.5
  done
  tail -n 30 "$log" >&2
  return 1
}

if (($# == 0)); then
  : "${CLUSTER_DIR:?give the command to run}"
  leader=$(on_node 1 rabbitmqctl -q list_queues name leader | sed -n 's/^ackwell.commands\tnode\([123]\)@.*/\1/p')
  echo "killing node ${leader:?}, the leader of the commands queue" >&2
  kill -KILL "$(<"$CLUSTER_DIR/$leader/pid")"
  sleep 3
  start "$leader"
  exit
fi

CLUSTER_DIR=$(mktemp -d)
epmd -address 127.0.0.1 -port "$base" &
epmd=$!
clean_up() {
  for file in "$CLUSTER_DIR"/*/pid; do
    kill -KILL "$(<"$file")" || true
  done
  kill "$epmd" || true
  rm -rf "$CLUSTER_DIR"
}
trap clean_up EXIT

password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
urls=
for number in 1 2 3; do
  mkdir "$CLUSTER_DIR/$number"
  cat >"$CLUSTER_DIR/$number/rabbitmq.config" <<END
[{rabbit, [
  {tcp_listeners, [{"127.0.0.1", $((base + number))}]},
  {default_user, <<"app">>}, {default_pass, <<"$password">>},
  {cluster_nodes, {['node1@localhost', 'node2@localhost', 'node3@localhost'], disc}}
]}].
END
  start "$number"
  urls+=,amqp://app:$password@127.0.0.1:$((base + number))/%2f
done
on_node 1 rabbitmqctl -q await_online_nodes 3

export CLUSTER_DIR
ACKWELL_FAULT_CLUSTER=${urls#,} ACKWELL_FAULT_CLUSTER_KILL=$(realpath "$0") "$@"
