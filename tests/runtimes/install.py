"""Installs the pinned runtimes once, in a cache folder that every checkout can use."""

import fcntl
import os
import shutil
import subprocess
import zlib
from pathlib import Path

HERE = Path(__file__).parent


def programs(source=HERE):
    """The folder that holds the programs which the package.json in `source` names."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    # Named for the lock file, so that a change to it gets a new folder.
    folder = cache / f"xfer-ci/runtimes-{zlib.crc32((source / 'package-lock.json').read_bytes())}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            for file in ("package.json", "package-lock.json"):
                shutil.copy(source / file, folder)
            npm = ["npm", "--prefix", folder, "--no-audit", "--no-fund"]
            subprocess.run([*npm, "ci", "--ignore-scripts"], check=True)
            # This script only links the program for this platform into place.
            claude = folder / "node_modules/@anthropic-ai/claude-code"
            if source == HERE:
                subprocess.run(["node", claude / "install.cjs"], env=_bare(folder), check=True)
            (folder / "complete").touch()
    return folder / "node_modules/.bin"


def _bare(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home)}
