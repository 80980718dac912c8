"""Mail, as single messages and as mailboxes. Each message is a document."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email import message_from_bytes, policy
from email.utils import parsedate_to_datetime
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from w3lib.encoding import html_to_unicode

from graphqa.documents.html import read_html
from graphqa.documents.markdown import read_text
from graphqa.documents.outline import Block, Outline, Unreadable, one_line, some

_HEADER = re.compile(rb"(?i)(from|to|date|subject|received|return-path|\w+-[\w-]+): ")
_DATED = re.compile(rb"From \S+ +\w{3},? .*\d:\d\d")


def read_mail(path: Path) -> list[Outline]:
    outlines: list[Outline] = []
    attachments: list[str] = []
    damaged, garbled = [], []
    for number, content in enumerate(_messages(path), 1):
        try:
            found = list(_outlines(_parsed(content), attachments))
        except Exception:
            # The parser has errors of many kinds, and one message must not cost the mailbox.
            damaged.append(number)
            continue
        outlines += found
        garbled += [number] * any("\ufffd" in block.text for o in found for block in o.blocks)
    if damaged and not outlines:
        raise Unreadable("not mail. Save it again from the mail program.")
    losses: dict[str, list[Any]] = {
        "attachments are not read: {}": attachments,
        "message {} is damaged, and left out": damaged,
        "message {} has bytes that are not in its encoding": garbled,
    }
    return [*outlines, Outline([], losses=[k.format(some(v)) for k, v in losses.items() if v])]


def saved_page(content: bytes) -> list[Block]:
    """A web page that is saved as a message (MHTML)."""
    return _body(_parsed(content), [], [])


def _parsed(content: bytes) -> Any:
    return message_from_bytes(content, policy=policy.default)


def _messages(path: Path) -> Iterator[bytes]:
    """Python's `mailbox` would begin a message at any line that opens with "From "."""
    lines: list[bytes] = []
    is_box = False
    with path.open("rb") as file:
        first = file.readline().removeprefix(b"\xef\xbb\xbf")
        for line, following in pairwise(chain([first], file, [b""])):
            may_begin = (is_box or not lines) and line.startswith(b"From ")
            if may_begin and (_DATED.match(line) or _HEADER.match(following)):
                yield from [b"".join(lines)] * bool(lines)
                lines, is_box = [], True
            elif lines or line.strip():
                lines.append(line[1:] if is_box and re.match(rb">+From ", line) else line)
    yield from [b"".join(lines)] * bool(lines)


def _outlines(message: Any, attachments: list[str]) -> Iterator[Outline]:
    """The message's, and those of the messages that it encloses."""
    if not any(name in message for name in ("from", "to", "subject", "date")):
        raise ValueError("no headers")
    fields = {name: one_line(message.get(name, "")) for name in ("from", "to", "cc", "date")}
    with suppress(ValueError):
        fields["date"] = f"{parsedate_to_datetime(fields['date']):%Y-%m-%d %H:%M}"
    said = [(name, value) for name, value in fields.items() if value]
    enclosed: list[Any] = []
    header = Block("prose", "\n".join(f"{name.capitalize()}: {value}" for name, value in said))
    blocks = [header, *_body(message, attachments, enclosed)]
    yield Outline(blocks, one_line(message.get("subject", "")) or "No subject", fields=said)
    for inner in enclosed:
        yield from _outlines(inner, attachments)


def _body(part: Any, attachments: list[str], enclosed: list[Any]) -> list[Block]:
    kind = part.get_content_type()
    if part.is_multipart():
        parts = part.get_payload()
        if kind == "message/rfc822":
            enclosed += parts
            return []
        bodies = [_body(inner, attachments, enclosed) for inner in parts]
        # The last alternative is the richest, with its tables and without what is struck out.
        is_choice = kind == "multipart/alternative"
        return next(filter(None, reversed(bodies)), []) if is_choice else [*chain(*bodies)]
    if kind not in ("text/plain", "text/html") or part.is_attachment():
        if part.is_attachment() or not kind.startswith("image/"):
            attachments.append(part.get_filename() or kind)
        return []
    text = html_to_unicode(str(part.get("content-type", "")), part.get_payload(decode=True))[1]
    text = re.sub(r"\r\n?", "\n", text)
    if part.get_param("format") == "flowed":
        text = re.sub(
            r"(?<!^--) \n(?=.)",
            "" if part.get_param("delsp") == "yes" else " ",
            text,
            flags=re.MULTILINE,
        )
    outline = read_html(text) if kind == "text/html" else read_text(text)
    # A message's headings are below its subject.
    return [replace(b, line=None, depth=b.depth + (b.kind == "heading")) for b in outline.blocks]
