#!/bin/sh
# Creates the accounts and directories that Spinnery's units and example configuration use. Those
# that exist are left as they are. Run it as root.
set -eu

# create_account NAME HOME COMMENT
create_account() {
    getent passwd "$1" >/dev/null && return
    getent group "$1" >/dev/null || groupadd --system "$1"
    useradd --system --gid "$1" --no-create-home --home-dir "$2" --shell /usr/sbin/nologin \
        --comment "$3" "$1"
}

# create_directory PATH OWNER MODE
create_directory() {
    [ -e "$1" ] || install -d -o "$2" -g "$(id -g "$2")" -m "$3" "$1"
}

create_account yarn /var/lib/spinnery/home "Spinnery's daemons"
create_account yarnjob /var/lib/spinnery/jobs "Spinnery's containers"
getent group yarn-executor >/dev/null || groupadd --system yarn-executor
id -Gn yarn | grep -qw yarn-executor || gpasswd --add yarn yarn-executor >/dev/null

# These two are root's, so that no account can swap a directory in them for a link.
create_directory /var/lib/spinnery root 755
create_directory /var/log/spinnery root 755
create_directory /var/lib/spinnery/home yarn 750
create_directory /var/lib/spinnery/resourcemanager yarn 700
create_directory /var/lib/spinnery/nodemanager yarn 700
create_directory /var/lib/spinnery/replay-cache yarn 700
create_directory /var/lib/spinnery/local yarn 755
create_directory /var/lib/spinnery/jobs yarnjob 755
create_directory /var/log/spinnery/containers yarn 755
