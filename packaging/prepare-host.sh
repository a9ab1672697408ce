#!/bin/sh
# Makes the accounts and folders that Spinnery's units and example configuration use. Those that
# exist are left as they are. Run it as root.
set -eu

account() {
    getent passwd "$1" >/dev/null && return
    getent group "$1" >/dev/null || groupadd --system "$1"
    useradd --system --gid "$1" --no-create-home --home-dir "$2" --shell /usr/sbin/nologin \
        --comment "$3" "$1"
}

folder() {
    [ -e "$1" ] || install -d -o "$2" -g "$(id -g "$2")" -m "$3" "$1"
}

account yarn /var/lib/spinnery/home "Spinnery's daemons"
account yarnjob /var/lib/spinnery/jobs "Spinnery's containers"
getent group yarn-executor >/dev/null || groupadd --system yarn-executor
id -Gn yarn | grep -qw yarn-executor || gpasswd --add yarn yarn-executor >/dev/null

# These two are root's, so that no account can swap a folder in them for a link.
folder /var/lib/spinnery root 755
folder /var/log/spinnery root 755
folder /var/lib/spinnery/home yarn 750
folder /var/lib/spinnery/resourcemanager yarn 700
folder /var/lib/spinnery/nodemanager yarn 700
folder /var/lib/spinnery/local yarn 755
folder /var/lib/spinnery/jobs yarnjob 755
folder /var/log/spinnery/containers yarn 755
