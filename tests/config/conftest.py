from tests.command_fixtures import kexp, plan, scripted, start, use_empty_directory  # noqa: F401
