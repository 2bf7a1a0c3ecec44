"""What the database's administrator does: the tables, and a role for each agent and for agentd."""

import secrets
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from agentctl.core.errors import BadInput
from agentctl.recall.messages import COLUMNS
from agentctl.recall.postgres import VERSION, Database, connected, database_at, parameters_of

_SECONDS = 600
_NOT_PASSED_ON = ("user", "password", "passfile", "sslcert", "sslkey", "sslpassword", "dbname")
_TO_READ = "GRANT USAGE ON SCHEMA agentctl TO {0}; GRANT SELECT ON about, agents, messages TO {0}"
_TO_WRITE = (
    f"GRANT INSERT ({COLUMNS}, terms), UPDATE (digest, weight, text, terms), DELETE "
    "ON messages TO {0}; GRANT UPDATE (origin, shipped, erased, updated) ON agents TO {0}"
)


def grant(admin_url: str, agent: str | None) -> str:
    """The URL of an agent's role, or with None of agentd's. Each call sets a new password."""
    from psycopg.sql import SQL, Identifier

    password = secrets.token_urlsafe(24)
    with connected(admin_url, _SECONDS) as connection, connection.transaction():
        _prepare(connection)
        role, database = _role(connection, agent), connection.info.dbname
        if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [role]).fetchone():
            connection.execute(SQL("CREATE ROLE {}").format(Identifier(role)))
        # Hashed here, so that the password is in no log of the server's.
        hashed = connection.pgconn.encrypt_password(password.encode(), role.encode()).decode()
        connection.execute(SQL("ALTER ROLE {} LOGIN PASSWORD {}").format(Identifier(role), hashed))
        connection.execute(SQL(_TO_READ).format(Identifier(role)))
        connection.execute(
            SQL("GRANT CONNECT ON DATABASE {} TO {}").format(Identifier(database), Identifier(role))
        )
        if agent:
            connection.execute(SQL(_TO_WRITE).format(Identifier(role)))
            enrol = "INSERT INTO agents (name, role) VALUES (%s, %s) ON CONFLICT DO NOTHING"
            connection.execute(enrol, [agent, role])
    place = {k: v for k, v in parameters_of(admin_url).items() if k not in _NOT_PASSED_ON}
    login = f"{quote(role, safe='')}:{password}"
    url = f"postgresql://{login}@/{quote(database, safe='')}?{urlencode(place, quote_via=quote)}"
    # The server may not let the role in.
    with database_at(url, _SECONDS):
        return url


def revoke(admin_url: str, agent: str | None) -> bool:
    """Drop the role, and an agent's rows with it. False if there was none."""
    from psycopg.sql import SQL, Identifier

    with connected(admin_url, _SECONDS) as connection, connection.transaction():
        role = _role(connection, agent)
        if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [role]).fetchone():
            return False
        connection.execute("DELETE FROM agents WHERE role = %s", [role])
        connection.execute(
            SQL(
                "REVOKE ALL ON about, agents, messages FROM {0}; "
                "REVOKE ALL ON SCHEMA agentctl FROM {0}; REVOKE ALL ON DATABASE {1} FROM {0}; "
                "DROP ROLE {0}"
            ).format(Identifier(role), Identifier(connection.info.dbname))
        )
    return True


def _prepare(connection: Any) -> None:
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise BadInput(
            f"the database's encoding is {encoding}, not UTF8",
            hint="make one with `createdb -E UTF8 -T template0 NAME`",
        )
    # Several hosts may be set up at once.
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('agentctl'))")
    if not connection.execute("SELECT to_regclass('agentctl.about')").fetchone()[0]:
        connection.execute(files("agentctl.recall").joinpath("schema.sql").read_text())
        connection.execute("INSERT INTO about VALUES (%s, %s)", [VERSION, _role(connection, None)])
    Database(connection)


def _role(connection: Any, agent: str | None) -> str:
    """Roles belong to the whole server, and their names are cut at 63 bytes."""
    tail = sha256(f"{connection.info.dbname}\0{agent or ''}".encode()).hexdigest()[:12]
    return f"agentctl_{(agent or 'agentd')[:40]}_{tail}"
