#!/bin/bash
# The guest's first process. It mounts the cgroups that the kernel's command line asks for, runs
# the tests, and marks their output with the "@@" lines that mod.rs reads.
set -e
[[ $$ == 1 ]] # Anywhere else, this would switch a real machine off.
export PATH=/bin CI=true SPINNERY_TEST_EXECUTOR=/tests/container-executor

/bin/busybox --install -s /bin
chmod 755 /
mkdir -p /proc /sys /dev /tmp
chmod 1777 /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
hostname guest
ip link set lo up

# step LAYOUT PROGRAM [ARGUMENT]...
step() {
    local status=0
    echo "@@ begin $1/$2"
    SPINNERY_TEST_CGROUPS=$1 "/tests/$2" --color=never --show-output "${@:3}" || status=$?
    echo "@@ end $status"
}

# One at a time, since some of them change the top group.
executor_tests() {
    step "$1" executor --include-ignored --test-threads=1 "guest_$1" cgroups:: members_of_a_cgroup
}

case ${layout:?} in
v2)
    mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
    echo '+cpu +memory' >/sys/fs/cgroup/cgroup.subtree_control
    executor_tests v2
    step v2 nodemanager
    # Of the lower tier, only moving processes depends on who owns the groups.
    step delegated nodemanager --skip lower_tier::the_ --skip lower_tier::under_ --skip lower_tier::when_
    ;;
v1)
    # As systemd lays it out on CentOS 7.
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    for controllers in cpu,cpuacct memory; do
        mkdir "/sys/fs/cgroup/$controllers"
        mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
    done
    ln -s cpu,cpuacct /sys/fs/cgroup/cpu
    ln -s cpu,cpuacct /sys/fs/cgroup/cpuacct
    executor_tests v1
    step v1 nodemanager
    ;;
esac

echo '@@ done'
# Setting the terminal waits until all that was written to it has left.
stty sane
poweroff -f
