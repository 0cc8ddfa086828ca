# shellcheck shell=bash
# Sourced by the scripts that need Debian's programs, or a Debian system of their own.

# shellcheck source=tests/system/lib/simulated.sh
source "$(dirname "${BASH_SOURCE[0]}")/simulated.sh"
# shellcheck source=tests/system/lib/checks.sh
source "$root/tests/system/lib/checks.sh"

# need PROGRAM PACKAGE...: installs the packages if the program is missing.
need() {
    command -v "$1" >/dev/null && return
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive \
        apt-get -qq -o DPkg::Lock::Timeout=600 install --yes --no-install-recommends "${@:2}"
}

# bootstrap VARIANT [PACKAGES]: prints the path of a tar of this machine's Debian release, made once.
bootstrap() {
    local tar sources=() file
    tar=$target/debian/$1-$(cksum <<<"${2:-}" | cut -d' ' -f1).tar
    if [ ! -f "$tar" ]; then
        need mmdebstrap mmdebstrap >&2
        for file in /etc/apt/sources.list /etc/apt/sources.list.d/debian.sources; do
            [ ! -s "$file" ] || sources+=("$file")
        done
        mkdir -p "$target/debian"
        mmdebstrap --quiet --variant="$1" ${2:+--include="$2"} --format=tar \
            --dpkgopt=force-unsafe-io "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
            "$tar.draft" "${sources[@]}" >&2 || return
        mv "$tar.draft" "$tar"
    fi
    echo "$tar"
}

# Sets $scratch to a directory that goes when the script ends, as its background jobs do.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'jobs -pr | xargs -r kill; wait; rm -rf --one-file-system "$scratch"' EXIT
}

# Sets $NVML_SIM_LIBRARY, unless it is given.
build_simulator() {
    [ -n "${NVML_SIM_LIBRARY:-}" ] ||
        cargo build --quiet --locked --manifest-path "$root/Cargo.toml" --package nvml-sim
    NVML_SIM_LIBRARY=$(realpath "${NVML_SIM_LIBRARY:-$target/debug/libnvml_sim.so}")
}

# records GPULOGD: it logs this shell on a simulated GPU, and its report finds that.
records() {
    local logs
    logs=$(mktemp -d -p "$scratch")
    echo "{\"gpus\": [{\"processes\": [{\"pid\": $$, \"memory_mib\": 2048}]}]}" >"$scratch/gpus.json"
    NVML_SIM=$scratch/gpus.json "$1" --nvml-library "$NVML_SIM_LIBRARY" --kmsg /dev/null \
        --log-dir "$logs" --interval 100ms --count 3 &&
        prints "^$(id -un),.*,2048" "$1" report "$logs" --strict --by user --format csv
}
