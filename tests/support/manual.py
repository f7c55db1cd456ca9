"""The examples in the manual, and the small tables that they speak of."""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"

#: Row 3 is the twin of row 1. Rows 2 and 4 each look like one at a single party.
TABLES = {
    "bank.csv": "id,born,opened\n1,1984,2020\n2,1984,2020\n3,1984,2020\n4,1990,2021\n",
    "shop.csv": "id,town\n4,Lyon\n3,Lyon\n2,Graz\n1,Lyon\n",
    "clients.csv": "client;town\n4;Lyon\n3;LYON\n2;Graz\n1;Lyon\n",
    "suspects.txt": "1\n2\n",
}


def examples(page, language):
    text = (DOCS / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def write_tables(folder):
    for name, text in TABLES.items():
        (folder / name).write_text(text)


def shell(script, folder, strict=True):
    """Run a script that must succeed, with this twinless on its path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec" if strict else "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done
