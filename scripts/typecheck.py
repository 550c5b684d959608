"""Run mypy on the source, whatever the checkout's folder is called."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .plugin_zip import NAME, ROOT

if __name__ == "__main__":
    mypy = [sys.executable, "-m", "mypy", "--config-file", str(ROOT / "pyproject.toml"), "--cache-dir"]
    tools = ["--explicit-package-bases", "drf", "scripts", "training", "benchmarks"]
    plugin = [f"{NAME}/{each}" for each in ("__init__.py", "plugin.py", "algorithms", "desktop")]
    with tempfile.TemporaryDirectory() as folder:
        # The plugin's relative imports need a parent folder with a valid package name.
        Path(folder, NAME).symlink_to(ROOT)
        tools_status = subprocess.call([*mypy, str(ROOT / ".mypy_cache/tools"), *tools], cwd=ROOT)
        plugin_status = subprocess.call([*mypy, str(ROOT / ".mypy_cache/plugin"), *plugin], cwd=folder)
        sys.exit(plugin_status or tools_status)
