#!/usr/bin/env bash
# What CLOISON_VALIDATE=1 costs with the libOpenCL.so.1 in LIBDIR, on the first platform.
# Off and on take turns; each figure is the best of its runs. Then the cost at scale.
#
#   validation_cost.sh LIBDIR [RUNS] [LAUNCHES]
set -euo pipefail
LD_LIBRARY_PATH=$(cd "${1:?usage: validation_cost.sh LIBDIR [RUNS] [LAUNCHES]}" && pwd)
export LD_LIBRARY_PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for program in api_cost validation_scale; do
    cc -O2 -o "$work/$program" "$(dirname "$0")/$program.c" -lOpenCL
done

for ((run = 0; run < ${2:-5}; run++)); do
    CLOISON_VALIDATE=0 "$work/api_cost" >>"$work/off"
    CLOISON_VALIDATE=1 "$work/api_cost" >>"$work/on"
done
printf '%-26s %10s %10s %7s\n' '' off on ratio
awk '!(($1, FILENAME) in best) || $2 < best[$1, FILENAME] { best[$1, FILENAME] = $2; names[$1] }
     END {
         for (name in names) {
             off = best[name, ARGV[1]]; on = best[name, ARGV[2]]
             printf "%-26s %10.0f %10.0f %7.2f\n", name, off, on, on / off
         }
     }' "$work/off" "$work/on" | sort

for validate in 0 1; do
    echo "CLOISON_VALIDATE=$validate"
    CLOISON_VALIDATE=$validate "$work/validation_scale" objects
done
CLOISON_VALIDATE=1 "$work/validation_scale" launches "${3:-10000000}"
