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

# Sets $scratch to a directory that goes when the script ends.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}
