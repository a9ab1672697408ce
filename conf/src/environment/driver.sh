# shellcheck shell=bash
# The shell functions that scripts.rs calls from the lines that it appends to this file.

# A site's scripts may call Hadoop's shell functions. Those that change a variable which outlives the
# scripts are defined here. The others only shape a JVM's class path and heap, and do nothing.
command_not_found_handle() {
    [[ $1 == hadoop_* ]] && return 0
    echo "${BASH_SOURCE[1]}: line ${BASH_LINENO[0]}: $1: command not found" >&2
    return 127
}

# VARIABLE PATTERN WORD: appends the word, unless the variable matches the pattern already.
hadoop_add_param() {
    local words=${!1-}
    [[ $words =~ $2 ]] || printf -v "$1" %s "${words:+$words }$3"
}

# VARIABLE DIRECTORY [before]: adds an existing directory to a search path that lacks it.
hadoop_add_colonpath() {
    local path=${!1-}
    [[ -d $2 && :$path: != *:"$2":* ]] || return 1
    case ${3-} in
        before) printf -v "$1" %s "$2${path:+:$path}" ;;
        *) printf -v "$1" %s "${path:+$path:}$2" ;;
    esac
}

hadoop_add_ldlibpath() {
    export LD_LIBRARY_PATH
    hadoop_add_colonpath LD_LIBRARY_PATH "$@"
}

spinnery_profiles=()
hadoop_add_profile() {
    spinnery_profiles+=("$1")
}

# NAME BASE TEXT EXPORT: sets a default, as `Fallback` in shell.rs describes.
spinnery_default() {
    [[ -z ${!1} && (-z $2 || -n ${!2}) ]] || return
    printf -v "$1" %s "${2:+${!2}}$3"
    [[ $4 == false ]] || export "${1?}"
}

spinnery_hook() {
    local profile
    for profile in "${spinnery_profiles[@]}"; do
        declare -F "_${profile}_hadoop_$1" && "_${profile}_hadoop_$1"
    done
}

spinnery_ended() {
    set +eux
    unset IFS
    printf 'ended\0'
}

spinnery_report() {
    local spinnery_name
    printf 'umask '
    umask
    printf '\0limits %s\0' "$(</proc/self/limits)"
    for spinnery_name in "${!HADOOP_@}" "${!YARN_@}" "${!JAVA_@}"; do
        printf 'set %s=%s\0' "$spinnery_name" "${!spinnery_name}"
    done
    for spinnery_name in $(compgen -e); do
        printf 'exported %s=%s\0' "$spinnery_name" "${!spinnery_name}"
    done
    printf '\0'
}
