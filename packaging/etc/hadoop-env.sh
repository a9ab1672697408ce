# shellcheck shell=bash
# Containers get JAVA_HOME from here. Unless it is set, it is the home of the java on the PATH.
# export JAVA_HOME=/usr/lib/jvm/java-17-openjdk-amd64

# Under Kerberos, Spinnery too reads the krb5.conf that this names, in place of /etc/krb5.conf.
# export HADOOP_OPTS=-Djava.security.krb5.conf=/etc/spinnery/krb5.conf

export LANG=C.UTF-8
