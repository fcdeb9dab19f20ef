from tests.support.cli import cli, launch, write  # noqa: F401 (fixtures)
