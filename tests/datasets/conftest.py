import pytest

from kexp.datasets import load_dataset


@pytest.fixture
def load_content(tmp_path):
    """Load text or bytes as a file. By default, the last quarter is the test set, unscaled."""

    def write_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    def load_content(content, test=None, fold=None, **settings):
        defaults = {"source": "file", "scale": False, "split": "ordered", "test_size": 0.25}
        paths = {
            "path": write_file("table.csv", content),
            "test_path": test and write_file("test.csv", test),
        }
        return load_dataset(defaults | paths | settings, 0, fold)

    return load_content
