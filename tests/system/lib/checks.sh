# shellcheck shell=bash
# Assertions for the checks that are written in shell. The first that fails ends the script.

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# check WHAT COMMAND...
check() {
    "${@:2}" || fail "$1 (${*:2})"
    echo "ok: $1"
}

# eventually WHAT COMMAND...: as check, but tries for up to $PATIENCE seconds.
eventually() {
    local deadline=$((SECONDS + ${PATIENCE:-120}))
    until "${@:2}" >/dev/null 2>&1; do
        [ "$SECONDS" -lt "$deadline" ] || fail "gave up waiting: $1 (${*:2})"
        sleep 0.5
    done
    echo "ok: $1"
}

not() {
    ! "$@"
}

# prints PATTERN COMMAND...: the command succeeds, and a line of its output matches.
prints() {
    local output
    output=$("${@:2}") && grep -Eq -- "$1" <<<"$output" && return
    tail -n 40 <<<"$output" >&2
    return 1
}
