from django.db import connection

from sessions.infrastructure.compression import decompress


def tables_holding(text):
    """Every table with this text anywhere in it, compressed or not."""
    found = set()
    with connection.cursor() as cursor:
        # SQLite's index cannot be scanned, but the tables that hold it can.
        for table in set(connection.introspection.table_names()) - {connection.vendor == "sqlite" and "passage_index"}:
            cursor.execute(f'SELECT * FROM "{table}"')
            for cell in (cell for row in cursor.fetchall() for cell in row):
                content = bytes(cell) if isinstance(cell, bytes | memoryview) else str(cell).encode()
                content = decompress(content) if content.startswith(b"\x28\xb5\x2f\xfd") else content
                if text.lower().encode() in content.lower():
                    found.add(table)
    return found
