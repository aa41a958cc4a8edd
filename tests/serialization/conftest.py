from tests.command_fixtures import kexp, start, use_empty_directory  # noqa: F401
