# shellcheck shell=sh
# What a host's shell is told first. `$mark` is set by then, and ends each answer.

exec 5>&2 2>&1 4<&0
users_locale=${LC_ALL-}
export LC_ALL=C PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"
umask 022
[ -x . ] || cd /

# Ends an answer with the last command's status.
end() { printf '\n%s %s\n' "${mark:?}" "$?"; }

# `$drafts` holds the quoted paths of staged files, which must not outlast a lost connection.
drafts=
sweep() {
    eval "set -- $drafts"
    for draft; do
        if [ -e "$draft" ] || [ -L "$draft" ]; then rm -f -- "$draft"; fi
    done
}
trap 'unlock; sweep' EXIT
trap exit HUP PIPE TERM

# Prints what tells this machine from another, without starting a process.
hello() {
    [ -d /proc/self/fd ] || { echo "The host is not Linux, or has no /proc." && return 1; }
    for tool in stat sha256sum head tail mktemp timeout flock; do
        command -v "$tool" >/dev/null || { echo "The host lacks the program $tool." && return 1; }
    done
    # The name is a last resort, since configuring a machine often changes it.
    sign=/etc/ssh/ssh_host_ed25519_key.pub
    [ -r "$sign" ] || sign=/proc/sys/kernel/hostname
    for file in /etc/machine-id "$sign"; do
        if [ -r "$file" ] && read -r line <"$file"; then printf '%s\n' "$line"; fi
    done
    [ ! -e /sys/fs/selinux/enforce ] || echo selinux
}

# Takes the lock file $1 for the run $2, which may hold it already through another login.
# Status 1 means that another run has it, and prints which. The kernel frees it when the shell ends.
lock() {
    if [ -n "$1" ]; then file=$1
    elif [ -w /run ]; then file=/run/purlin.lock
    elif [ -w "${HOME-}" ]; then file=$HOME/.purlin.lock
    else file=/tmp/purlin-$(id -u).lock
    fi
    umask 077
    command exec 9>>"$file" || { umask 022 && return 2; }
    umask 022
    if flock -n 9; then
        printf '%s\n' "$2" >"$file"
        pulse &
        pulse=$!
        return 0
    fi
    exec 9>&-
    read -r holder <"$file"
    printf %s "$holder"
    [ "$holder" = "$2" ]
}

pulse=
unlock() {
    exec 9>&-
    [ -z "$pulse" ] || kill "$pulse" 2>/dev/null
    pulse=
}

# A silent connection to a controller that has vanished would keep the lock for hours. One with
# something to deliver is reset, or times out.
pulse() {
    exec </dev/null >/dev/null 2>&1 4<&- 9>&-
    nap=
    trap 'kill $nap; wait; exit' TERM
    while kill -0 $$ && echo >&5; do
        sleep 5 5>&- &
        nap=$!
        wait "$nap" || exit
    done
}

# Evaluates $1 and gives the program $2 to the interpreter after $3, for at most $3 seconds.
# Its output goes to an unlinked file, since a daemon that it starts would keep a pipe open.
# A line on standard input ends it.
run() {
    setup=$1 program=$2 seconds=$3
    shift 3
    log=$(mktemp) || return 125
    # shellcheck disable=SC2094
    exec 7>"$log" 8<"$log"
    rm -f -- "$log"
    printf '%s\n' "$program" | {
        if [ -n "$users_locale" ]; then LC_ALL=$users_locale; else unset LC_ALL; fi
        set -- "$(command -v timeout)" -k 5 "$seconds" "$@" /proc/self/fd/3
        eval "$setup" && exec "$@"
    } 3<&0 </dev/null >&7 2>&7 4<&- 5>&- 7>&- 8<&- 9>&- &
    job=$!
    { read -r _ && kill "$job"; } <&4 >/dev/null 2>&1 5>&- 9>&- &
    watcher=$!
    wait "$job" 2>/dev/null
    status=$?
    kill -9 "$watcher" 2>/dev/null
    wait "$watcher" 2>/dev/null
    tail -c 8192 <&8
    exec 7>&- 8<&-
    return "$status"
}

# Stores the next $2 bytes of standard input in the new file $1. Whatever fails, none of them may
# be left for the shell to read.
receive() {
    end
    { head -c "$2" || kill -9 $$; } | (
        umask 077
        set -C
        cat >"$1"
        status=$?
        cat >/dev/null
        exit "$status"
    )
}
