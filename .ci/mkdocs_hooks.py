"""Makes the pages of `docs/`, which are written to be read in the repository, into a site."""

import re
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[1]
LINK_TO_SOURCE = re.compile(r"(?<!!)\[([^\[\]]+)\]\(\.\./([^)#]+)[^)]*\)")
PUBLIC_NAMES = re.compile(r"^<!-- every public name of ([\w.]+) -->$", re.MULTILINE)


def on_page_markdown(markdown, **_):
    return PUBLIC_NAMES.sub(documented, LINK_TO_SOURCE.sub(unlinked, markdown))


def documented(match):
    """The package's own list, so that the reference can leave nothing out."""
    package = import_module(match[1])
    return "\n\n".join(f"::: {match[1]}.{name}" for name in package.__all__)


def unlinked(match):
    """The site has no source files. A link to one that is gone stays, and fails the build."""
    return match[1] if (ROOT / match[2]).exists() else match[0]
