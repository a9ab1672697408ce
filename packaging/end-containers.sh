#!/bin/sh
# Ends the containers that a stopped NodeManager has left running: end-containers.sh [PROGRAM]
# PROGRAM is the `spinnery` that started them; by default, bin/spinnery beside this script.
# Run it as root or as the NodeManager's account.
set -eu

program=$(realpath -m "${1:-$(dirname "$0")/bin/spinnery}")

supervisors() {
    grep -lzx -e --helper=supervise /proc/[0-9]*/cmdline 2>/dev/null | while read -r cmdline; do
        process=${cmdline%/cmdline}
        # In a chroot, the host's processes have the same paths.
        [ "$(stat -L -c %d:%i "$process/root" 2>/dev/null)" = "$(stat -c %d:%i /)" ] || continue
        # An upgrade has renamed or deleted the file that an older supervisor runs.
        case $(readlink "$process/exe" 2>/dev/null) in
            "$program" | "$program (deleted)" | "$program".dpkg-*) echo "${process#/proc/}" ;;
        esac
    done
}

# A supervisor that gets SIGTERM exits when the last of its container's processes has gone.
for _ in $(seq 300); do
    left=$(supervisors)
    [ -n "$left" ] || exit 0
    for pid in $left; do
        kill -TERM "$pid" 2>/dev/null || true
        kill -CONT "$pid" 2>/dev/null || true
    done
    sleep 0.2
done
echo "end-containers.sh: these supervisors are still ending their containers: $left" >&2
exit 1
