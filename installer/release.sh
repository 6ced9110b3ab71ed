#!/bin/sh
# usage: release.sh TARGET
# Builds bidctl with tracing, and writes bidctl-TARGET.tar.gz and its checksum to the current folder.
# A Linux target must be this machine's own, and needs Python and `rustup component add llvm-tools`.
set -eu
target=$1
project=$(cd "$(dirname "$0")/.." && pwd)
program=$project/target/$target/dist/bidctl

# The arguments are flags for the compiler.
build() {
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$(printf '\037') && echo "$*") cargo build --manifest-path "$project/Cargo.toml" \
    --target-dir "$project/target" --locked --profile dist --package bidctl --features otlp --target "$target"
}

# Builds twice. What the first build runs, the second optimises for speed and places together, so less of it is in memory.
build_with_profile() {
  profdata=$(rustc --print sysroot)/lib/rustlib/$target/bin/llvm-profdata
  if [ ! -x "$profdata" ]; then
    echo "release.sh: $profdata is missing. On a machine of that target, run: rustup component add llvm-tools" >&2
    exit 1
  fi
  profiles=$project/target/profiles
  build "$@" "-Cprofile-generate=$profiles"
  rm -rf "$profiles"
  # What every task needs comes first in the order, so that it is not spread over pages that few tasks need.
  for stage in plain varied; do
    python3 -B "$project/tests/bench/train.py" "$program" $stage
    "$profdata" merge --output "$profiles/bidctl.profdata" "$profiles"/*.profraw
    "$profdata" show --topn=1000000 "$profiles/bidctl.profdata" |
      sed -n 's/^  \(.*;\)\{0,1\}\(.*\), max count = [1-9].*/\2/p' >>"$profiles/ran.txt"
  done
  # Only x86-64's linker takes an order of functions.
  if [ "$target" = x86_64-unknown-linux-gnu ]; then
    set -- "$@" "-Clink-arg=-Wl,--symbol-ordering-file=$profiles/ran.txt,--no-warn-symbol-ordering"
  fi
  build "$@" "-Cprofile-use=$profiles/bidctl.profdata"
}

case $target in
  # Static, so that it runs on any distribution, and at a fixed address, so that it starts sooner.
  *-linux-*) build_with_profile -Ctarget-feature=+crt-static -Crelocation-model=static ;;
  *) build ;;
esac
"$project/installer/package.sh" "$program" "bidctl-$target.tar.gz"
