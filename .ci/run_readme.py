"""Runs a Markdown file's `bash` and `python` blocks in order, in the working folder.

The Python blocks share their names, as they would for a reader who types them in.
"""

import re
import subprocess
import sys
from pathlib import Path

# `.ci/run` has installed and tested by the time that it gets here.
SET_UP = re.compile(r"^(pip install|make) .*\n", re.MULTILINE)

blocks = re.findall(r"^```(bash|python)\n(.*?)^```", Path(sys.argv[1]).read_text(), re.M | re.S)
if not blocks:
    sys.exit("There is nothing to run.")
names = {"__name__": "__main__"}
for language, code in blocks:
    if language == "python":
        exec(code, names)
    else:
        subprocess.run(["bash", "-euxc", SET_UP.sub("", code)], check=True)
