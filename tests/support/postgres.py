"""A scratch PostgreSQL cluster that listens only on a Unix socket of its own."""

import os
import pwd
import secrets
import shutil
import subprocess
from pathlib import Path

import psycopg

from tests.support.system import open_folder, require


class Cluster:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        require(found[-1], "PostgreSQL")
        self._bin = Path(found[-1]).parent
        self.folder = open_folder()
        self._data = self.folder / "data"
        self._password = secrets.token_hex(8)
        (self.folder / "password").write_text(self._password)
        # It refuses to run as root.
        self._as = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._run(
            "initdb", "-N", "-E", "UTF8", "-A", "scram-sha-256", "-U", "root", "--pwfile=password"
        )
        with (self._data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = ''\nunix_socket_directories = '{self.folder}'\nfsync = off\n"
                "max_wal_size = 128MB\n"
            )
        self.start()
        # As on a hosted service, the administrator is no superuser.
        self._sql(f"CREATE ROLE admin LOGIN CREATEROLE PASSWORD '{self._password}'")

    def new_database(self, name=None):
        """Its administrator's URL."""
        name = name or f"d{secrets.token_hex(4)}"
        self._sql(f"CREATE DATABASE {name} OWNER admin")
        return self._url("admin", name)

    def start(self):
        if not (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "start", "-l", "log")

    def stop(self):
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-m", "fast")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _url(self, user, database):
        return f"postgresql://{user}:{self._password}@/{database}?host={self.folder}"

    def _sql(self, statement):
        sql(self._url("root", "postgres"), statement)

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin / program, "-D", self._data, *arguments],
            cwd=self.folder,
            env={"PATH": "/usr/bin:/bin", "LC_ALL": "C"},
            stdout=subprocess.DEVNULL,
            check=True,
            **self._as,
        )


def sql(url, statement, *values):
    with psycopg.connect(url.strip(), autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else cursor.rowcount
