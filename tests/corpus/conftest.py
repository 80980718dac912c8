import pytest

import graphqa

NOTES = {
    "kestrel.md": "# Kestrel pump\n\nThe Kestrel pump lifts water. It was designed by Ilse Marrow.",
    "osprey.md": "# Osprey pump\n\nThe Osprey pump drains cellars. Its designer was Otto Brill.",
    "ilse.txt": "Ilse Marrow was an engineer. She spent her childhood in Tromsø.",
    "people/otto.md": "# Otto Brill\n\nA designer of pumps.\n\n## Youth\n\nHe grew up in Leeds.",
    "towns.csv": "town,country\nTromsø,Norway\nLeeds,England\n",
}


@pytest.fixture(scope="session")
def write_notes():
    def write(folder):
        (folder / "people").mkdir(parents=True)
        for name, text in NOTES.items():
            (folder / name).write_text(text, encoding="utf-8")
        return folder

    return write


@pytest.fixture
def notes(write_notes, tmp_path):
    return write_notes(tmp_path / "notes")


@pytest.fixture(scope="session")
def corpus(write_notes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    graphqa.index_documents(write_notes(folder / "notes"), folder / "corpus")
    return folder / "corpus"
