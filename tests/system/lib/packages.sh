# shellcheck shell=bash
# Sourced by the scripts that install what packaging/build makes.

# shellcheck source=tests/system/lib/debian.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"

# Sets $DIST to the directory of the packages, unless it is given, and $NVML_SIM_LIBRARY.
build_packages() {
    if [ -z "${DIST:-}" ]; then
        need rpmbuild rpm
        use_venv packaging
        DIST=$target/dist
        "$root/packaging/build" "$DIST"
    fi
    DIST=$(realpath "$DIST")
    build_simulator
}

# next_deb OUT: the .deb again, as a later version.
next_deb() {
    local tree=$1.tree
    dpkg-deb --raw-extract "$DIST"/*.deb "$tree"
    sed -i 's/^Version: .*/&+next/' "$tree/DEBIAN/control"
    dpkg-deb --root-owner-group -Zgzip -z1 --build "$tree" "$1" >/dev/null
    rm -r "$tree"
}
