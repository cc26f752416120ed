#!/usr/bin/env bash
# Tries .icd files as people save them. Each names the healthy mock vendor,
# which should then be listed exactly once.
#
#   icd_files.sh LIBDIR
set -u
if [ $# -ne 1 ] || [ ! -e "$1/libOpenCL.so.1" ]; then
    echo "usage: icd_files.sh LIBDIR" >&2
    exit 2
fi
libdir=$(cd "$1" && pwd)
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d) || exit 2
trap 'rm -rf "$work"' EXIT
read -ra cc <<<"${CC:-cc} -std=c11 -Wall -Wextra -pthread ${CFLAGS:-}"
lib=$work/libhealthy.so
"${cc[@]}" -shared -fPIC -DFAULT=none -DVENDOR_NAME=healthy -o "$lib" "$here/faulty_icd.c" -ldl &&
    "${cc[@]}" -o "$work/client" "$here/client.c" "$libdir/libOpenCL.so.1" || exit 2
ln -s "$lib" "$work/libalias.so"
ulimit -c 0

plain()            { echo "$lib" >v.icd; }
no_newline()       { printf '%s' "$lib" >v.icd; }
crlf()             { printf '%s\r\n' "$lib" >v.icd; }
bom()              { printf '\xef\xbb\xbf%s\n' "$lib" >v.icd; }
trailing_spaces()  { printf '%s  \n' "$lib" >v.icd; }
leading_spaces()   { printf '  %s\n' "$lib" >v.icd; }
blank_first_line() { printf '\n%s\n' "$lib" >v.icd; }
blank_last_line()  { printf '%s\n\n' "$lib" >v.icd; }
comment_line()     { printf '# my driver\n%s\n' "$lib" >v.icd; }
upper_case()       { echo "$lib" >V.ICD; }
duplicate()        { plain; cp v.icd a.icd; }
duplicate_alias()  { plain; echo "$work/libalias.so" >a.icd; }
dangling_path()    { plain; echo "$work/gone.so" >a.icd; }
dangling_symlink() { plain; ln -s gone a.icd; }
empty_file()       { plain; : >a.icd; }
directory()        { plain; mkdir a.icd; }
cut_off_library()  { plain; head -c 5000 "$lib" >cut.so; echo "$PWD/cut.so" >a.icd; }

passed=0 total=0
for form in plain no_newline crlf bom trailing_spaces leading_spaces blank_first_line \
    blank_last_line comment_line upper_case duplicate duplicate_alias dangling_path \
    dangling_symlink empty_file directory cut_off_library; do
    mkdir "$work/$form" && (cd "$work/$form" && $form)
    {
        XDG_CACHE_HOME=$work/$form.cache LD_LIBRARY_PATH=$libdir OCL_ICD_VENDORS=$work/$form \
            timeout -k 2 20 "$work/client" </dev/null >"$work/out" 2>"$work/err"
    } 2>/dev/null
    status=$?
    listed=$(grep -cx 'healthy ok' "$work/out")
    result=FAILED
    [ $status -eq 0 ] && [ "$listed" -eq 1 ] && result=ok passed=$((passed + 1))
    total=$((total + 1))
    printf '%-17s %-7s listed %s, status %s, %s bytes on stderr\n' \
        $form $result "$listed" $status "$(wc -c <"$work/err")"
done
echo "$passed of $total passed"
[ $passed -eq $total ]
