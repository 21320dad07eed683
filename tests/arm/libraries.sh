#!/bin/sh
# Unpacks Debian's arm64 builds of the loader's libraries into the folder $1. It installs nothing, and apt keeps its
# lists for that architecture in the same folder.
set -eu
mkdir -p "$1/apt/lists/partial" "$1/apt/cache"
cd "$1"
arm_apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt/cache" "$@"
}
arm_apt update
# The names of the libraries vary among releases, so apt finds them from their headers. libc is the compiler's own.
arm_apt install --download-only --no-install-recommends -y \
    libjpeg-dev libpng-dev libcjson-dev libdeflate-dev libcmocka-dev
for package in apt/cache/archives/*.deb; do
    case ${package##*/} in
    libjpeg* | libpng* | zlib1g* | libcjson* | libdeflate* | libcmocka*) dpkg-deb -x "$package" . ;;
    esac
done
# Before Debian 13, zlib lies in /lib, and an absolute link leads to it.
[ ! -e lib/aarch64-linux-gnu/libz.so.1 ] || cp lib/aarch64-linux-gnu/libz.so.1 usr/lib/aarch64-linux-gnu
ln -sf libz.so.1 usr/lib/aarch64-linux-gnu/libz.so
rm -rf apt
