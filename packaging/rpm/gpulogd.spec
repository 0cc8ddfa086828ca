# packaging/build stages the files and defines `version` and `staged`.

# Every rpm can unpack gzip.
%define _binary_payload w9.gzdio
# The binary is already stripped, and the man pages compressed.
%define __os_install_post %{nil}
%define _build_id_links none

Name: gpulogd
Version: %{version}
Release: 1
Summary: Records what every NVIDIA GPU and every process on it is doing
License: MIT OR Apache-2.0
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.17)(64bit)
Requires(pre): /usr/sbin/groupadd, /usr/sbin/useradd

%description
gpulogd writes memory, utilization, energy, throttling and faults for each GPU
and each process to rotating CSV files, and reports on them by user and job.
It loads libnvidia-ml.so.1 from the NVIDIA driver, however that was installed.

%install
cp -a %{staged}/. %{buildroot}

%pre
getent group gpulogd >/dev/null || groupadd --system gpulogd
getent passwd gpulogd >/dev/null ||
    useradd --system --gid gpulogd --home-dir /nonexistent --shell /sbin/nologin gpulogd

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart gpulogd.service || true
fi

%preun
if [ "$1" = 0 ] && command -v systemctl >/dev/null; then
    [ ! -d /run/systemd/system ] || systemctl stop gpulogd.service || true
    systemctl --quiet disable gpulogd.service || true
fi

%postun
# Removal keeps /var/log/gpulogd, and the user and group that own it.
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%files
%defattr(-, root, root)
%dir /etc/gpulogd
%config(noreplace) /etc/gpulogd/gpulogd.toml
/usr/bin/gpulogd
/usr/lib/systemd/system/*.service
/usr/share/bash-completion/completions/gpulogd
/usr/share/fish/vendor_completions.d/gpulogd.fish
/usr/share/gpulogd
/usr/share/zsh/site-functions/_gpulogd
%doc /usr/share/doc/gpulogd
%doc /usr/share/man/man1/*
