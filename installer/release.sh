#!/bin/sh
# usage: release.sh TARGET
# Builds bidctl with tracing, and writes bidctl-TARGET.tar.gz and its checksum to the current folder.
set -eu
target=$1
project=$(cd "$(dirname "$0")/.." && pwd)
case $target in
  # Static, so that it runs on any distribution, and at a fixed address, so that it starts sooner.
  *-linux-*) export RUSTFLAGS="-C target-feature=+crt-static -C relocation-model=static" ;;
esac
cargo build --manifest-path "$project/Cargo.toml" --target-dir "$project/target" --locked --profile dist \
  --package bidctl --features otlp --target "$target"
"$project/installer/package.sh" "$project/target/$target/dist/bidctl" "bidctl-$target.tar.gz"
