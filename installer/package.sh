#!/bin/sh
# usage: package.sh BIDCTL ARCHIVE     Writes a release archive, and its checksum as ARCHIVE.sha256.
set -eu
tar -czf "$2" -C "$(cd "$(dirname "$1")" && pwd)" bidctl -C "$(cd "$(dirname "$0")/.." && pwd)" LICENSE README.md
cd "$(dirname "$2")"
name=$(basename "$2")
shasum -a 256 "$name" >"$name.sha256"
