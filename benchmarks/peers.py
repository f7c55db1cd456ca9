"""Other tools, run by the scripts in a folder that is not part of this project."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.rig import Result, timed

_ENVIRONMENT = Path(__file__).parents[1] / ".tools" / "peers"


class Peers:
    def __init__(self, folder, environment=None):
        """Unless given one, installs the folder's requirements.txt in a virtual environment."""
        self._folder = folder.absolute()
        self._python = (environment or _ENVIRONMENT) / "bin" / "python"
        if not environment:
            subprocess.run([sys.executable, "-m", "venv", _ENVIRONMENT], check=True)
            install = ["-m", "pip", "install", "--quiet", "-r", folder / "requirements.txt"]
            subprocess.run([self._python, *install], check=True)

    def run(self, script, *words):
        """The script's own count of CPU and bytes, which leaves out its start-up."""
        whole = timed([self._python, "-B", self._folder / script, *words])
        line = json.loads(whole.output)
        return Result(line["n"], whole.x, line["wall_s"], line["cpu_s"], line["bytes"])
