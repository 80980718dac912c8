import tempfile
from pathlib import Path

import pytest

from graphqa import index_conceptnet


@pytest.fixture(scope="session")
def indexed(tmp_path_factory):
    """A function from rows of relation, head, tail and perhaps weight to their open index."""
    parent = tmp_path_factory.mktemp("indexes")

    def build(rows, index=index_conceptnet):
        folder = Path(tempfile.mkdtemp(dir=parent))
        lines = ("\t".join(map(str, row)) + "\n" for row in rows)
        (folder / "triples.tsv").write_text("".join(lines), encoding="utf-8")
        columns = ["relation", "head", "tail", "weight"][: len(rows[0])]
        return index(folder / "triples.tsv", folder / "index", columns=columns)

    return build


@pytest.fixture(scope="session")
def family_triples():
    pairs = """lady-mother lady-church lady-house mother-daughter mother-house daughter-offspring
        daughter-family daughter-girl offspring-child family-child family-house"""
    related = [("RelatedTo", *pair.split("-")) for pair in pairs.split()]
    return [*related, ("Antonym", "mother", "daughter")]


@pytest.fixture(scope="session")
def family(indexed, family_triples):
    return indexed(family_triples)


@pytest.fixture(scope="session")
def story():
    return "the mother left the house and the church and the mother took her daughter and her child"
