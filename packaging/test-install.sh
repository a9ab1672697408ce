#!/usr/bin/env bash
# Installs a package as an administrator would, and runs jobs on it.
# Usage: test-install.sh PACKAGE SPARK_HOME
# It runs as root in its own namespaces, over a copy-on-write system that is discarded afterwards.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --mount --net --pid --fork --kill-child --mount-proc bash "$0" "$@"
fi

mount -t tmpfs -o mode=755 test-install /run
package=/run/${1##*/}
cp "$1" "$package"
mkdir /run/spark
mount --bind -o ro "$2" /run/spark
for directory in etc opt usr var; do
    mkdir -p "/run/changes/$directory" "/run/work/$directory"
    layers=lowerdir=/$directory,upperdir=/run/changes/$directory,workdir=/run/work/$directory
    mount -t overlay -o "$layers" test-install "/$directory"
done
mount -t tmpfs test-install /tmp
cd /tmp
ip link set lo up
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
unset HADOOP_CONF_DIR YARN_CONF_DIR
trap 'echo "failed: $BASH_COMMAND"; tail -n 30 /tmp/*.log' ERR

if [[ $package == *.deb ]]; then
    home=/usr/lib/spinnery units=/lib/systemd/system
    install_package() { dpkg --install "$package"; }
else
    home=/opt/spinnery units=/etc/systemd/system
    install_package() { tar -xf "$package" && sh ./spinnery-*/install.sh; }
fi

# Does what systemd would with a unit, and waits until the daemon is ready.
start() {
    local unit=$units/spinnery-$1.service command
    read -ra command < <(sed -n 's/^ExecStart=//p' "$unit")
    runuser -u "$(sed -n 's/^User=//p' "$unit")" -- env -i PATH="$PATH" "${command[@]}" 2>"$1.log" &
    for _ in {1..1200}; do
        python3 -c "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://localhost:$2/ready')" \
            2>/dev/null && return
        kill -0 $!
        sleep 0.2
    done
    false
}

install_package
[[ $(stat -c '%U:%G %a' $home/bin/container-executor) == "root:yarn-executor 6050" ]]
runuser -u yarn -- $home/bin/container-executor --checksetup
runuser -u yarn -- spinnery check --node
if command -v systemd-analyze >/dev/null; then
    [[ -z $(systemd-analyze verify --man=no $units/spinnery-*.service 2>&1 | tee verify.log) ]]
fi

echo "# kept" >>/etc/spinnery/container-executor.cfg
install_package
grep -qx "# kept" /etc/spinnery/container-executor.cfg

start resourcemanager 8088
start nodemanager 8042
node_manager=$!
[[ $(spinnery run -- id -un) == yarnjob ]]
read -ra reload < <(sed -n 's/^ExecReload=//p' $units/spinnery-resourcemanager.service)
runuser -u yarn -- "${reload[@]}"
cheap="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
runuser -u yarnjob -- env HADOOP_CONF_DIR=/etc/spinnery SPARK_HOME=/run/spark \
    SPARK_LOCAL_IP=127.0.0.1 /run/spark/bin/spark-submit --master yarn --num-executors 1 \
    --driver-java-options "$cheap" --conf "spark.yarn.am.extraJavaOptions=$cheap" \
    --conf "spark.executor.extraJavaOptions=$cheap" --conf spark.ui.enabled=false \
    --conf 'spark.yarn.jars=local:/run/spark/jars/*' --conf spark.yarn.am.waitTime=400s \
    /run/spark/examples/pi.py 2 >spark.log 2>&1
grep "Pi is roughly 3\." spark.log

if [[ $package == *.deb ]]; then
    # A container that its NodeManager has left must not outlive the package.
    spinnery run -- sh -c 'echo $$ >/tmp/job; exec sleep 600' >run.log 2>&1 &
    timeout 240 sh -c 'until [ -s /tmp/job ]; do sleep 0.2; done'
    kill "$node_manager"
    wait "$node_manager" || true
    kill -0 "$(</tmp/job)"
    dpkg --purge spinnery
    [[ ! -e /proc/$(</tmp/job) ]]
    [[ ! -e /usr/lib/spinnery && ! -e /etc/spinnery ]]
fi
