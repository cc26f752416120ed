#!/usr/bin/env bash
# Runs every case of some C clients under valgrind, on the built-in device of the library in LIBDIR.
# The environment chooses the rest, as CLOISON_VALIDATE=1 or CLOISON_ISOLATE=all does.
#
#   valgrind.sh LIBDIR tests/device/memory.c tests/validation/objects.c
set -euo pipefail
LD_LIBRARY_PATH=$(cd "${1:?usage: valgrind.sh LIBDIR CLIENT...}" && pwd)
export LD_LIBRARY_PATH CLOISON_CPU=only
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

options=(--quiet --error-exitcode=99 --fair-sched=yes --suppressions="$(dirname "$0")/valgrind.supp")
status=0
for source in "${@:2}"; do
    cc -g -w -pthread -o "$work/client" "$source" "$LD_LIBRARY_PATH/libOpenCL.so.1" -lm
    if [[ $source == *validation/* ]]; then
        cases=$("$work/client" --list | sed 's/ .*/ good/')
    else
        cases=$("$work/client")
    fi
    while read -ra case; do
        if ! valgrind "${options[@]}" "$work/client" "${case[@]}" </dev/null; then
            echo "FAILED: $source ${case[*]}"
            status=1
        fi
    done <<<"$cases"
done
exit "$status"
