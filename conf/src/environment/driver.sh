# shellcheck shell=bash
# Carries out the steps in its arguments, and reports on standard output as scripts.rs describes.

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

# NAME BASE TEXT EXPORT: as `Fallback` in shell.rs.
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

# A script is sourced outside of any function, where what it declares would be local.
spinnery_words=("$@")
set --
while ((${#spinnery_words[@]} > 0)); do
    spinnery_step=("${spinnery_words[@]:0:5}")
    spinnery_words=("${spinnery_words[@]:5}")
    case ${spinnery_step[0]} in
        source)
            # shellcheck source=/dev/null
            source "${spinnery_step[1]}" >/dev/null
            set +eux
            unset IFS
            printf 'ended\0'
            ;;
        default) spinnery_default "${spinnery_step[@]:1}" ;;
        hook) spinnery_hook "${spinnery_step[1]}" >/dev/null ;;
    esac
done

printf 'umask '
umask
read -r -d '' spinnery_limits </proc/self/limits
printf '\0limits %s\0' "$spinnery_limits"
for spinnery_name in "${!HADOOP_@}" "${!YARN_@}" "${!JAVA_@}"; do
    printf 'set %s=%s\0' "$spinnery_name" "${!spinnery_name}"
done
for spinnery_name in $(compgen -e); do
    printf 'exported %s=%s\0' "$spinnery_name" "${!spinnery_name}"
done
printf '\0'
