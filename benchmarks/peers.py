"""Other tools, run by the scripts in a folder that is not part of this project."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.meter import Sampler
from benchmarks.rig import Result, run_command

_ENVIRONMENT = Path(__file__).parents[1] / ".tools" / "peers"


class Peers:
    def __init__(self, folder):
        """Installs the folder's requirements.txt in an environment of its own."""
        self._folder, self._python = folder.absolute(), _ENVIRONMENT / "bin" / "python"
        if not self._python.exists():
            subprocess.run([sys.executable, "-m", "venv", _ENVIRONMENT], check=True)
        install = ["-m", "pip", "install", "--quiet", "-r", folder / "requirements.txt"]
        subprocess.run([self._python, *install], check=True)

    def run(self, script, *words):
        """The script's own count of CPU and bytes, which leaves out its start-up."""
        with Sampler() as sampler:
            output, _ = run_command([self._python, "-B", self._folder / script, *words])
        line = json.loads(output)
        return Result(line["n"], sampler.x, line["wall_s"], line["cpu_s"], line["bytes"])
