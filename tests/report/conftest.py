from tests.report_fixtures import load_dataset, saved_figures  # noqa: F401
