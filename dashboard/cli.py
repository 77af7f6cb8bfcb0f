"""The `watchbill` command. Its subcommands are Django management commands."""

import os
import sys
from importlib.metadata import version

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line

from dashboard.config.collector import lasting_objects
from dashboard.config.home import data_folder
from dashboard.config.restore_files import finish_restore

USAGE = """\
usage: watchbill COMMAND [OPTIONS]

  serve       Run the dashboard
  demo        Run the dashboard on simulated sessions
  ingest      Store captures from files, folders or standard input
  connect     Follow the OpenAI project of OPENAI_API_KEY
  upstream    Name a service for the gateway
  policy      Load or check the rules for approvals
  config      Export, check or apply a project's settings as one YAML file
  bill        Import a reply of OpenAI's Costs API
  close       Close a month, and sign its totals into the log
  user        Add or edit an account, or make a link to reset its password
  key         Create an API key
  changes     Require a second admin for changes to the rules, or list those that wait
  verify      Check that the log, or a bundle, has not been changed
  checkpoint  Sign the log now, or print the key that verifies it
  erase       Erase a session's content
  backup      Save the database, the keys and the files
  restore     Restore a backup
  report      Write an audit report as HTML, PDF, CSV or a bundle
  rebuild     Derive trees, verdicts and costs from the log again
  move        Move from SQLite to PostgreSQL
  follow      Capture connected projects (with REDIS_URL)
  worker      Run background tasks (with REDIS_URL)
  beat        Run the timer for background tasks (with REDIS_URL)

`watchbill COMMAND --help` lists a command's options.
"""


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in ("-h", "--help"):
        print(USAGE, end="")
        return
    if command == "--version":
        print(version("watchbill"))
        return
    if command in ("changepassword", "createsuperuser"):  # Django's own, which log nothing and ask no second admin.
        sys.exit("Use `watchbill user add` or `watchbill user reset`.")
    if command == "verify":
        from dashboard.exports.bundles.command import verify_if_bundle

        verify_if_bundle(sys.argv[2:])
    if command == "config":
        from dashboard.as_code.command import run_if_remote

        run_if_remote(sys.argv[2:])
    if command == "demo":
        _keep_apart_from_real_data()
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    try:
        finish_restore(data_folder())
        with lasting_objects():
            django.setup()
    except OSError as error:
        sys.exit(f"The data folder {data_folder()} cannot be used: {error.strerror}. Set WATCHBILL_HOME to another.")
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(["watchbill", *sys.argv[1:]])


def _keep_apart_from_real_data() -> None:
    os.environ["WATCHBILL_HOME"] = str(data_folder() / "demo")
    for name in (
        "DATABASE_URL",
        "REDIS_URL",
        "WATCHBILL_URL",
        "WATCHBILL_CHECKPOINT_FOLDER",
        "WATCHBILL_CHECKPOINT_URL",
    ):
        os.environ.pop(name, None)
