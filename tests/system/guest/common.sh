# shellcheck shell=bash
# Sourced by the scripts that run in the guest.
set -euo pipefail
[ "$(uname -n)" = guest ] || { echo "$0 is for the guest that tests/system/systemd boots" >&2 && exit 1; }
# shellcheck source=tests/system/lib/checks.sh
source /test/checks.sh
trap '[ $? = 0 ] || journalctl --no-pager --lines=60' EXIT

# Keeps dpkg's progress and rpm's advice out of the transcript.
quietly() {
    "$@" >output 2>&1 || { cat output && return 1; }
}

export CONFIG=/etc/gpulogd/gpulogd.toml LOGS=/var/log/gpulogd

# drop_in NAME LINE...
drop_in() {
    mkdir -p /etc/systemd/system/gpulogd.service.d
    printf '%s\n' '[Service]' "${@:2}" >"/etc/systemd/system/gpulogd.service.d/$1.conf"
    systemctl daemon-reload
}

# The simulator goes where the driver's library would be.
install_driver() {
    cp libnvml_sim.so /usr/lib/libnvidia-ml.so.1
    ldconfig
}

# scenario FIELDS: a busy GPU with these fields, and an idle one.
scenario() {
    echo "{\"gpus\": [{\"util_pct\": 90, \"power_w\": 350${1:+, $1}}, {}]}" >draft.json
    mv draft.json gpus.json
}

holding() {
    echo "\"processes\": [{\"pid\": $1, \"memory_mib\": 2048, \"sm_util_pct\": 90}]"
}

property() {
    systemctl show --value --property="$1" "${2:-gpulogd}"
}

has() {
    [ "$(property "$1")" = "$2" ]
}

# runs_in_place_of PID
runs_in_place_of() {
    # The PID first: between two runs it is 0, and the state may still be the old run's.
    local now
    now=$(property MainPID)
    [ "$now" != 0 ] && [ "$now" != "$1" ] && has SubState running
}

# logged TABLE PATTERN
logged() {
    grep -Eq -- "$2" "$LOGS/$1"-*.csv
}

# sum TABLE COLUMN KEY VALUE: the whole sum of a column, over the rows that have that value.
sum() {
    awk -F, -v column="$2" -v key="$3" -v value="$4" '
        FNR == 1 { for (i = 1; i <= NF; i++) at[$i] = i }
        $at[key] == value { sum += $at[column] }
        END { printf "%.0f\n", sum }' "$LOGS/$1"-*.csv
}

# in_journal PRIORITY PATTERN
in_journal() {
    prints "$2" journalctl --unit=gpulogd --priority="$1..$1" --output=cat
}

rows() {
    cat "$LOGS"/gpus-*.csv | wc -l
}

has_rows_beyond() {
    [ "$(rows)" -gt "$1" ]
}

as() {
    setpriv --reuid="$1" --regid="$1" --init-groups "${@:2}"
}
