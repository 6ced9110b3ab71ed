#!/bin/sh
# usage: formula.sh REPOSITORY_URL TAG
# Prints the Homebrew formula for the archives whose checksums are in the current folder.
set -eu
repository=$1 tag=$2

archive() {
  checksum=$(cut -c1-64 "bidctl-$2.tar.gz.sha256")
  cat <<END
    on_$1 do
      url "$repository/releases/download/$tag/bidctl-$2.tar.gz"
      sha256 "$checksum"
    end
END
}

cat <<END
class Bidctl < Formula
  desc "Hand work to a local model or a coding agent, and walk away"
  homepage "$repository"
  version "${tag#v}"
  license "MIT"

  on_macos do
END
archive arm aarch64-apple-darwin
archive intel x86_64-apple-darwin
printf '  end\n\n  on_linux do\n'
archive arm aarch64-unknown-linux-gnu
archive intel x86_64-unknown-linux-gnu
cat <<'END'
  end

  def install
    bin.install "bidctl"
    generate_completions_from_executable(bin/"bidctl", "completions")
  end

  test do
    assert_match version.to_s, shell_output("#{bin}/bidctl --version")
  end
end
END
