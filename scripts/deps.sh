#!/bin/sh
# Installs the system packages that are missing. The arguments `lint`, `wheel`, `fuzz`, `arm` and `released` add the
# linters and CMake, Python's venv, libFuzzer, a cross compiler with qemu, and oneDNN, which the first release was built on.
# With `python`, it only names those that libcocoprep lacks.
set -eu
missing=""
need() { # PACKAGE CHECK...
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}
compiles() { # LANGUAGE HEADER
    printf '#include <%s>\n' "$2" | ${CC:-cc} -x "$1" -fsyntax-only -
}

need gcc ${CC:-cc} --version
need libc6-dev compiles c stdio.h
need pkg-config command -v pkg-config
need libjpeg-dev pkg-config --exists libjpeg
need libpng-dev pkg-config --exists libpng
need libcjson-dev pkg-config --exists libcjson
if [ "${1:-}" = python ]; then
    [ -z "$missing" ] || echo "Install these system packages, by their Debian names:$missing" >&2
    exec test -z "$missing"
fi
need libtiff-dev pkg-config --exists libtiff-4
need libwebp-dev pkg-config --exists libwebp
need libstb-dev pkg-config --exists stb
need libyaml-dev pkg-config --exists yaml-0.1
need libexpat1-dev pkg-config --exists expat
need libdeflate-dev pkg-config --exists libdeflate
need g++ compiles c++ cstdio
need libcmocka-dev pkg-config --exists cmocka
need libopenmpi-dev pkg-config --exists ompi-c
need openmpi-bin command -v mpirun
need python3 command -v python3
case " $* " in *" lint "*)
    need clang-format command -v clang-format
    need clang-tidy command -v clang-tidy
    need libomp-dev test -e "$(clang -print-resource-dir 2>/dev/null)/include/omp.h"
    need cmake command -v cmake
    ;;
esac
case " $* " in *" lint "* | *" wheel "*)
    need python3-venv python3 -c 'import ensurepip'
    ;;
esac
case " $* " in *" fuzz "*)
    need clang command -v clang
    need libclang-rt-dev sh -c 'ls "$(clang -print-resource-dir)"/lib/*/libclang_rt.fuzzer*.a'
    ;;
esac
case " $* " in *" arm "*)
    need gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
    need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
    need qemu-user command -v qemu-aarch64
    ;;
esac
case " $* " in *" released "*)
    need libdnnl-dev compiles c dnnl.h
    ;;
esac
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    cat >&2 <<TEXT
Missing, by their Debian names:$missing
Without apt, install them with one of these:
  dnf install gcc gcc-c++ pkgconf libjpeg-turbo-devel libpng-devel cjson-devel libtiff-devel libwebp-devel \\
    stb-devel libyaml-devel expat-devel libdeflate-devel libcmocka-devel openmpi-devel python3
  pacman -S gcc pkgconf libjpeg-turbo libpng cjson libtiff libwebp stb libyaml expat libdeflate cmocka openmpi python
TEXT
    exit 1
fi
sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$missing"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
