# shellcheck shell=bash
# Sources each argument, and reports as scripts.rs describes.

# The scripts may call Hadoop's own shell functions, which only shape a JVM's command line.
command_not_found_handle() {
    [[ $1 == hadoop_* ]] && return 0
    echo "${BASH_SOURCE[1]}: line ${BASH_LINENO[0]}: $1: command not found" >&2
    return 127
}

for spinnery_script in "$@"; do
    spinnery_text=$(<"$spinnery_script")
    if [[ $spinnery_text == *$'\r'* || $spinnery_text == $'\xef\xbb\xbf'* ]]; then
        # Saved on Windows, or with carriage returns alone.
        spinnery_text=${spinnery_text#$'\xef\xbb\xbf'}
        spinnery_text=${spinnery_text//$'\r\n'/$'\n'}
        eval "${spinnery_text//$'\r'/$'\n'}"
    else
        # shellcheck source=/dev/null
        source "$spinnery_script"
    fi >/dev/null
    printf 'ended\0'
done

set +eux
unset IFS spinnery_script spinnery_text
# Hadoop's scripts act on these whether or not they are exported.
export JAVA_HOME HADOOP_HOME HADOOP_LOG_DIR YARN_LOG_DIR
export HADOOP_OPTS YARN_OPTS YARN_RESOURCEMANAGER_OPTS YARN_NODEMANAGER_OPTS
export HADOOP_PID_DIR YARN_PID_DIR HADOOP_IDENT_STRING YARN_IDENT_STRING HADOOP_YARN_HOME
export HADOOP_NICENESS YARN_NICENESS HADOOP_STOP_TIMEOUT YARN_STOP_TIMEOUT HADOOP_DAEMON_ROOT_LOGGER
export HADOOP_WORKERS HADOOP_SSH_OPTS HADOOP_SSH_PARALLEL
export YARN_RESOURCEMANAGER_USER YARN_NODEMANAGER_USER YARN_PROXYSERVER_USER
for spinnery_name in $(compgen -e); do
    printf '%s=%s\0' "$spinnery_name" "${!spinnery_name}"
done
printf '\0'
