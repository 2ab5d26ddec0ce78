#!/bin/sh
# bubblewrap.sh TASK_DIR COMMAND...: runs COMMAND under the notifier, in a sandbox that has the
# host's programs and one task's secrets, at /secrets.
set -eu
task_dir=$1
shift

exec bwrap --unshare-all --share-net --die-with-parent --as-pid-1 \
	--ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 \
	--proc /proc --dev /dev --tmpfs /tmp \
	--ro-bind "$(command -v leasefs-notify)" /leasefs-notify \
	--ro-bind "$task_dir" /secrets \
	--clearenv --setenv PATH /usr/bin:/bin \
	/leasefs-notify --dir /secrets -- "$@"
