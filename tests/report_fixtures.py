"""Fixtures shared by the evaluation, report and reproductions tests."""

import pytest
from matplotlib.figure import Figure

from kexp import datasets


@pytest.fixture
def load_dataset():
    def load_dataset(source, **settings):
        return datasets.load_dataset(
            datasets.resolve_settings(
                datasets.get_defaults(source) | settings | {"source": source}
            ),
            0,
        )

    return load_dataset


@pytest.fixture
def saved_figures(monkeypatch):
    """Record the saved figures in order, and lower their resolution for speed."""
    figures = []
    original_savefig = Figure.savefig

    def record_figure(figure, *args, **options):
        figures.append(figure)
        original_savefig(figure, *args, **options | {"dpi": 30})

    monkeypatch.setattr(Figure, "savefig", record_figure)
    return figures
