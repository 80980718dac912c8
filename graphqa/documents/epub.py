"""EPUB books: web pages in the order of their spine."""

import re
from dataclasses import replace
from pathlib import Path

from w3lib.encoding import html_to_unicode

from graphqa.documents.archive import Archive, resolved
from graphqa.documents.html import read_html
from graphqa.documents.outline import Outline, Unreadable, one_line, some

# XHTML closes `<title/>` and `<script/>`, which in HTML would swallow the page.
_EMPTY_ELEMENT = re.compile(r"<(?!br\b)(\w+)(\s[^<>]*)?/>")


def read_epub(path: Path) -> Outline:
    with Archive(path) as archive:
        rootfile = archive.xml("META-INF/container.xml").find(".//{*}rootfile")
        if rootfile is None:
            raise ValueError("it holds no book")
        book = archive.xml(part := rootfile.get("full-path"))
        items = {item.get("id"): item for item in book.iter("{*}item")}
        locked = archive.xml("META-INF/encryption.xml").iter("{*}CipherReference")
        encrypted = {resolved("", reference.get("URI")) for reference in locked}
        outline = Outline([], one_line(book.findtext(".//{*}title", "")))
        for name, field in {"creator": "author", "date": "date"}.items():
            outline.fields += [
                (field, one_line(e.text)) for e in book.iter(f"{{*}}{name}") if e.text
            ]
        unread = []
        for listed in book.iter("{*}itemref"):
            item = items.get(listed.get("idref"), listed)
            name = resolved(part, item.get("href", ""))
            if name in encrypted:
                raise Unreadable("encrypted. Use a copy with no copy protection.")
            if "nav" in item.get("properties", "").split():
                continue
            text = html_to_unicode(None, archive.content(name))[1]
            try:
                page = read_html(_EMPTY_ELEMENT.sub(r"<\1\2></\1>", text))
            except Unreadable:
                text, page = "", Outline([])
            unread += [name or listed.get("idref")] * (not text)
            outline.blocks += (replace(block, line=None) for block in page.blocks)
            outline.losses += (f"{name}: {loss}" for loss in page.losses)
    if not outline.blocks:
        raise Unreadable("a scan, or pictures with no text. Run it through OCR first.")
    outline.losses += [f"no text can be read from {some(unread)}"] if unread else []
    return outline
