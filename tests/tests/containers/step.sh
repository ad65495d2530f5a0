#!/bin/sh
# The handler of the fleet's test. It notes each run in /shared, and names the run in its effects.
set -eu
read -r run </proc/sys/kernel/random/uuid
read -r host </etc/hostname
mark="{\"command\": \"$COMMAND_ID\", \"run\": \"$run\"}"
echo "$COMMAND_ID $COMMAND_ATTEMPT $run" >>/shared/runs

# An orphan, for the image's init to reap.
sleep 600 &

if [ -e "/shared/hold-$host" ]; then
    echo "$run" >>"/shared/held-$host"
    while [ -e "/shared/hold-$host" ]; do sleep 0.1; done
fi
# So that one worker cannot do it all.
sleep 0.05

echo "{\"send\": [{\"queue\": \"witness\", \"type\": \"Mark\", \"body\": $mark}],
       \"append\": {\"stream\": \"$COMMAND_AGGREGATE\", \"events\": [{\"type\": \"Marked\", \"data\": $mark}]}}" \
    >"$COMMAND_EFFECTS_FILE"
echo "$run" >>/shared/ended
