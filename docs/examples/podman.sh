#!/bin/sh
# podman.sh TASK_DIR IMAGE COMMAND...: runs COMMAND under the notifier, in a container of any image
# that has one task's secrets at /secrets. Docker takes the same arguments.
set -eu
task_dir=$1 image=$2
shift 2

exec podman run --rm \
	--volume "$(command -v leasefs-notify):/leasefs-notify:ro" \
	--volume "$task_dir:/secrets:ro" \
	--entrypoint /leasefs-notify \
	"$image" --dir /secrets -- "$@"
