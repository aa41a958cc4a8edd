from tests.command_fixtures import build_plan, kexp, scripted_arguments, start, use_empty_directory  # noqa: F401
