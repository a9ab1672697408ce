# shellcheck shell=bash
# Containers get JAVA_HOME from here. Unless it is set, it is the home of the java on the PATH.
# export JAVA_HOME=/usr/lib/jvm/java-17-openjdk-amd64

export LANG=C.UTF-8
