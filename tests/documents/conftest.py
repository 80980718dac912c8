import pytest

from graphqa.documents.files import read_passages


@pytest.fixture
def read(tmp_path):
    """Writes a file of this name, and reads its passages."""

    def write_and_read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_passages(path, **options)

    return write_and_read
