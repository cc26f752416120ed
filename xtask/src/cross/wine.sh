#!/bin/sh
# Runs a Windows program in the Wine prefix beside this script, or in CLOISON_TEST_WINEPREFIX.
WINEPREFIX=${CLOISON_TEST_WINEPREFIX:-$(cd "$(dirname "$0")" && pwd)/wine}
WINEDEBUG=${WINEDEBUG:--all}
# Wine would use its own opencl.dll in silence, offer to install Mono and Gecko, write menu entries
# into the user's home, and open a debugger on a crash.
WINEDLLOVERRIDES='opencl=n;mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
export WINEPREFIX WINEDEBUG WINEDLLOVERRIDES
unset DISPLAY
# Debian's `wine` is a script that complains if 32-bit Wine is missing.
if [ -x /usr/lib/wine/wine64 ]; then
    exec /usr/lib/wine/wine64 "$@"
fi
exec wine "$@"
