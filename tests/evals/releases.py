"""Published releases, fetched once with each registry's own client and kept under the temp dir.

A release is `name==version` (a PyPI source archive), `name@version` (npm) or `crate:name@version` (crates.io).
Sources in other languages, such as C, come from a release of one of these that ships them.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path


def download(package: str, folder: Path) -> Path:
    """Fetches the release's archive into the empty folder."""
    if package.startswith("crate:"):
        argv, pattern = ["cargo", "info", "-q", package.removeprefix("crate:")], "registry/cache/*/*.crate"
    elif "==" in package:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps"]
        argv, pattern = [*pip, "--no-binary", package.split("==")[0], package], "*.tar.*"
    else:
        argv, pattern = ["npm", "pack", "-s", package], "*.tgz"
    env = os.environ | {"CARGO_HOME": str(folder)}
    ran = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, check=False)
    archive = next(folder.glob(pattern), None)
    if ran.returncode or not archive:
        raise SystemExit(f"cannot fetch {package}: {ran.stderr.strip()}")
    return archive


def release(package: str) -> Path:
    """The folder of the unpacked release."""
    cache = Path(tempfile.gettempdir(), "bid-eval-releases")
    kept = cache / package.replace("/", "+")
    if not kept.exists():
        cache.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            with tarfile.open(download(package, Path(name))) as archive:
                archive.extractall(Path(name, "unpacked"), filter="data")
            # Renamed into place, so that an interrupted fetch leaves no partial release.
            next(Path(name, "unpacked").iterdir()).rename(kept)
    return kept
