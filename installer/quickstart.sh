#!/bin/sh
# Builds bidctl, finds or downloads a model, and runs one small task in a folder of its own.
set -eu
cd "$(dirname "$0")/.."

if ! command -v cargo >/dev/null; then
  echo "BID is built with Rust, which is not installed. Get it from https://rustup.rs and run this again." >&2
  exit 1
fi
cargo build --release --locked --target-dir target

target/release/bidctl model pull --if-needed
target/release/bidctl run --executor local --managed "${1:-Create hello.txt containing the single line: Hello from BID}"
echo
echo "To put bidctl on your PATH: installer/install.sh"
