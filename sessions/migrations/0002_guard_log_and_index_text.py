"""What the ORM cannot declare: the triggers that keep the log append-only, the full-text index, and a lean table.

SQLite drops a table's triggers whenever a migration rebuilds that table, so such a migration must add them again.
"""

from typing import Any

from django.db import migrations

FIXED = "id stream_id number version received_at channel actor first_record record_count body_digest hash"
OLD, NEW = (", ".join(f"{row}.{column}" for column in FIXED.split()) for row in ("OLD", "NEW"))
REFUSAL = "'The Watchbill log is append-only.'"

# The one change allowed is erasure, which drops a segment's body and salt and nothing else.
GUARDS = {
    "sqlite": [
        f"""CREATE TRIGGER segment_not_deleted BEFORE DELETE ON agent_sessions_segment
            BEGIN SELECT RAISE(ABORT, {REFUSAL}); END""",
        f"""CREATE TRIGGER segment_not_changed BEFORE UPDATE ON agent_sessions_segment
            WHEN NEW.body IS NOT NULL OR NEW.salt IS NOT NULL OR ({NEW}) IS NOT ({OLD})
            BEGIN SELECT RAISE(ABORT, {REFUSAL}); END""",
        # INSERT OR REPLACE would delete a row without firing the delete trigger.
        f"""CREATE TRIGGER segment_not_replaced BEFORE INSERT ON agent_sessions_segment
            WHEN EXISTS (SELECT 1 FROM agent_sessions_segment
                         WHERE id = NEW.id OR (stream_id = NEW.stream_id AND number = NEW.number))
            BEGIN SELECT RAISE(ABORT, {REFUSAL}); END""",
    ],
    "postgresql": [
        f"""CREATE OR REPLACE FUNCTION refuse_log_change() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = {REFUSAL}; END $$""",
        """CREATE TRIGGER segment_not_deleted BEFORE DELETE OR TRUNCATE ON agent_sessions_segment
           FOR EACH STATEMENT EXECUTE FUNCTION refuse_log_change()""",
        f"""CREATE TRIGGER segment_not_changed BEFORE UPDATE ON agent_sessions_segment FOR EACH ROW
            WHEN (NEW.body IS NOT NULL OR NEW.salt IS NOT NULL OR ({NEW}) IS DISTINCT FROM ({OLD}))
            EXECUTE FUNCTION refuse_log_change()""",
    ],
}
INDEX = {
    "sqlite": ["CREATE VIRTUAL TABLE passage_index USING fts5(words, content='', columnsize=0, tokenize='ascii')"],
    "postgresql": [
        """CREATE TABLE passage_index
           (passage_id bigint PRIMARY KEY, session_id bigint NOT NULL, words tsvector NOT NULL)""",
        "CREATE INDEX passage_words ON passage_index USING gin (words)",
    ],
}
# Otherwise SQLite keeps each fingerprint twice, in the table and in its primary key's index.
LEAN = {
    "sqlite": [
        "DROP TABLE agent_sessions_fingerprint",
        """CREATE TABLE agent_sessions_fingerprint
           (value BLOB NOT NULL, stream_id bigint NOT NULL, PRIMARY KEY (stream_id, value)) WITHOUT ROWID""",
    ],
    "postgresql": [],
}


def create(apps: Any, editor: Any) -> None:
    vendor = editor.connection.vendor
    for statement in GUARDS[vendor] + INDEX[vendor] + LEAN[vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0001_initial")]
    operations = [migrations.RunPython(create)]
