#!/bin/sh
# Installs bidctl into BID_BIN (default ~/.local/bin).
#   install.sh                     builds it from this checkout
#   install.sh ARCHIVE [SHA256]    takes it from a release archive, a file or an https address.
#                                  Without SHA256, the checksum is read from ARCHIVE.sha256.
set -eu
bin=${BID_BIN:-${AGENTBC_BIN_DIR:-$HOME/.local/bin}}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

fetch() {
  case $1 in
    https://*) curl --fail --silent --show-error --location --proto =https "$1" ;;
    *) cat -- "$1" ;;
  esac
}

if [ $# -eq 0 ]; then
  command -v cargo >/dev/null || fail "Building needs Rust (https://rustup.rs). Or give this script a release archive."
  cargo install --locked --path "$(dirname "$0")/../cli" --root "$work"
  built=$work/bin/bidctl
else
  fetch "$1" >"$work/archive"
  expected=${2:-$(fetch "$1.sha256" || true)}
  [ -n "$expected" ] || fail "There is no checksum for $1. Give it as the second argument."
  if command -v sha256sum >/dev/null; then actual=$(sha256sum <"$work/archive"); else actual=$(shasum -a 256 <"$work/archive"); fi
  [ "${actual%% *}" = "$(echo "$expected" | cut -c1-64 | tr A-F a-f)" ] || fail "The checksum of $1 is wrong, so nothing was installed."
  tar -xzf "$work/archive" -C "$work" bidctl
  built=$work/bidctl
fi

"$built" --version || fail "That bidctl does not run on this system, so nothing was installed."
mkdir -p "$bin"
# Renamed into place, because a running Runner is executing the old file.
cp "$built" "$bin/.bidctl.new"
mv -f "$bin/.bidctl.new" "$bin/bidctl"
echo "Installed $bin/bidctl. Next: bidctl setup"
case :$PATH: in *:"$bin":*) ;; *) echo "Add $bin to your PATH first." ;; esac
