#!/bin/sh
# Runs an AArch64 Linux program.
exec qemu-aarch64 -L /usr/aarch64-linux-gnu "$@"
