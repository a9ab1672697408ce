#!/bin/sh
# Installs or upgrades Spinnery from this directory, as root: ./install.sh [PREFIX]
# The programs go in PREFIX (/opt/spinnery). A file that is in /etc/spinnery already is kept.
set -eu
umask 022

fail() {
    echo "install.sh: $1" >&2
    exit 1
}

prefix=${1:-/opt/spinnery}
case $prefix in
    /*[!A-Za-z0-9/._+-]* | [!/]* | /) fail "usage: install.sh [PREFIX], an absolute path of letters, digits and /._+-" ;;
esac
[ "$(id -u)" = 0 ] || fail "run it as root: it creates accounts, and installs a setuid program"
cd "$(dirname "$0")"
[ "$(pwd -P)" != "$(realpath -m "$prefix")" ] || fail "unpack the archive somewhere other than $prefix"
if [ -e "$prefix/etc/hadoop" ] && [ ! -L "$prefix/etc/hadoop" ]; then
    fail "$prefix/etc/hadoop is a directory; move it to /etc/spinnery first, or choose another PREFIX"
fi

./prepare-host.sh
mkdir -p "$prefix/bin" "$prefix/etc" /etc/spinnery /etc/default /etc/systemd/system /usr/local/bin
install -m 755 bin/spinnery "$prefix/bin"
install -m 755 end-containers.sh "$prefix"
install -o root -g yarn-executor -m 6050 bin/container-executor "$prefix/bin"
# The executor looks for its cfg in ../etc/hadoop.
ln -sfn /etc/spinnery "$prefix/etc/hadoop"
ln -sfn "$prefix/bin/spinnery" /usr/local/bin/spinnery
cp -R share "$prefix"
for page in share/man/man1/*; do
    install -D -m 644 "$page" "/usr/local/$page"
done

for file in etc/hadoop/*; do
    [ -e "/etc/spinnery/${file##*/}" ] || install -m 644 "$file" /etc/spinnery
done
[ -e /etc/default/spinnery ] || install -m 644 etc/default/spinnery /etc/default
for unit in systemd/*.service; do
    sed "s|/usr/lib/spinnery|$prefix|g" "$unit" >"/etc/systemd/system/${unit##*/}"
done
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart spinnery-resourcemanager spinnery-nodemanager spinnery-proxyserver
fi

runuser -u yarn -- "$prefix/bin/container-executor" --checksetup
echo "Spinnery is in $prefix. Edit /etc/spinnery, then: runuser -u yarn -- spinnery check --node"
