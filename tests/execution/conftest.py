from tests.command_fixtures import in_empty_folder, kexp, plan, scripted, start  # noqa: F401
