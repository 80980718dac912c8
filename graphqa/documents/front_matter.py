"""The YAML or TOML at the top of a Markdown file."""

import re
import tomllib
from itertools import pairwise

from graphqa.documents.outline import MAX_NAME_CHARACTERS, Block, Outline, one_line

_FRONT_MATTER = re.compile(
    r"\s*(?:---[ \t]*\n(?P<yaml>.*?\n)(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>.*?\n)\+\+\+)"
    r"[ \t]*(?:\n|$)",
    re.DOTALL,
)
# A field's name, its values, its text, and its line within the front matter.
_Field = tuple[str, list[str], str, int]


def read_front_matter(text: str, outline: Outline) -> str:
    """Adds the title, aliases and fields to an outline. Returns the text with their lines blank."""
    if not (front := _FRONT_MATTER.match(text)):
        return text
    language = front.lastgroup or ""
    source, first = front[language], front[0].count("\n", 0, front.start(language)) + 1
    try:
        fields = _yaml(source) if language == "yaml" else _toml(source)
    except ValueError:
        if not re.match(r"[\w-]+ ?[:=]", source):
            return text
        outline.losses.append(
            f"its front matter is not valid {language.upper()}, and is read as text"
        )
        fields = [("", [], source.rstrip(), 0)]
    if fields is None:
        return text  # between two rules
    body = "\n" * front[0].count("\n") + text[front.end() :]
    for name, values, shown, line in fields:
        if name == "title" and values:
            outline.title = one_line(values[0])
        elif name in ("alias", "aliases"):
            names = values[0].split(",") if len(values) == 1 and "[" not in shown else values
            # Hugo's aliases are addresses.
            outline.aliases += tuple(n.strip() for n in names if n.strip()[:1] not in ("", "/"))
        else:
            outline.fields += [(name, v) for v in values if 0 < len(v) <= MAX_NAME_CHARACTERS]
            outline.blocks.append(Block("fields", shown, line=first + line))
    if not outline.blocks and not body.strip():
        outline.blocks.append(Block("fields", source.rstrip(), line=first))
    return body


def _yaml(source: str) -> list[_Field] | None:
    import yaml

    try:
        # Composed and not loaded, so that `title: 1984` and `title: No` stay text.
        root = yaml.compose(source, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError from error
    if not isinstance(root, yaml.MappingNode):
        return None
    lines, fields = source.split("\n"), []
    starts = [key.start_mark.line for key, _ in root.value]
    for (key, node), (start, end) in zip(root.value, pairwise([*starts, len(lines)]), strict=True):
        entries = node.value if isinstance(node, yaml.SequenceNode) else [node]
        values = [entry.value.strip() for entry in entries if isinstance(entry.value, str)]
        name = key.value.lower() if isinstance(key.value, str) else ""
        fields.append((name, values, "\n".join(lines[start:end]).rstrip(), start))
    return fields


def _toml(source: str) -> list[_Field]:
    """A table such as Hugo's `[params]` adds its fields to the others."""
    keys = (re.match(r"[\s\[\"']*([\w-]*)", line) for line in source.split("\n"))
    lines = {key[1]: number for number, key in reversed([*enumerate(keys)]) if key}
    fields, pending = [], list(tomllib.loads(source).items())
    for name, value in pending:
        values = []
        for entry in value if isinstance(value, list) else [value]:
            if isinstance(entry, dict):
                pending += [(k if k != "title" else f"{name} {k}", v) for k, v in entry.items()]
            else:
                values.append(
                    str(entry).lower() if isinstance(entry, bool) else one_line(str(entry))
                )
        if values:
            fields.append(
                (name.lower(), values, f"{name}: {', '.join(values)}", lines.get(name, 0))
            )
    return sorted(fields, key=lambda field: field[3])
