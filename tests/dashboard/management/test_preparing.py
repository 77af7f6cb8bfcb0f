from django.db.migrations.loader import MigrationLoader

from dashboard.config.schema import migration_names


def test_a_command_knows_of_every_migration_that_django_would_find():
    assert set(migration_names()) == set(MigrationLoader(None).disk_migrations)
