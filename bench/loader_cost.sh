#!/usr/bin/env bash
# Compares the libOpenCL.so.1 in LIBDIR with the system's, on the vendors in OCL_ICD_VENDORS.
# The two take turns; each figure is the median of its runs, with a warm cache.
#
#   loader_cost.sh LIBDIR [RUNS]
set -euo pipefail
libdir=$(cd "${1:?usage: loader_cost.sh LIBDIR [RUNS]}" && pwd)
runs=${2:-31}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cc -O2 -o "$work/cost" "$(dirname "$0")/loader_cost.c" -lOpenCL

for ((run = 0; run <= runs; run++)); do
    # The first run fills the caches.
    [ "$run" -ne 1 ] || rm "$work/system" "$work/cloison"
    env -u LD_LIBRARY_PATH "$work/cost" >>"$work/system"
    env LD_LIBRARY_PATH="$libdir" "$work/cost" >>"$work/cloison"
done

median() { awk -v name="$1" '$1 == name { print $2 }' "$2" | sort -g | sed -n "$(((runs + 1) / 2))p"; }

printf '%-12s %10s %10s %7s\n' '' system cloison ratio
for name in to_queue_us call_ns resident_kb threads; do
    echo "$name $(median $name "$work/system") $(median $name "$work/cloison")"
done | awk '{ printf "%-12s %10s %10s %7.2f\n", $1, $2, $3, $3 / $2 }'
