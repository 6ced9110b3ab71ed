#!/bin/sh
# Builds bidctl, finds or downloads a model, and has it mend a bug in a copy of installer/sample.
set -eu
cd "$(dirname "$0")/.."

if ! command -v cargo >/dev/null; then
  echo "BID is built with Rust, which is not installed. Get it from https://rustup.rs and run this again." >&2
  exit 1
fi
cargo build --release --locked --target-dir target

target/release/bidctl model pull --if-needed
if [ $# -gt 0 ]; then
  target/release/bidctl run --executor local --managed "$1"
else
  folder=$(mktemp -d)
  cp installer/sample/* "$folder"
  target/release/bidctl run --executor local --dir "$folder" --check "sh check.sh" \
    "sh greet.sh prints 'Hello, !' when it is given no name. It should then greet World."
fi
echo
echo "To put bidctl on your PATH: installer/install.sh"
