"""An imitation of the ways in which macOS's `os` differs from Linux's. It is not a Mac.

`python tests/support/macos.py MODE` installs it in the environment of that Python, where every
process starts with it, even under `-I`. `old` is Python before 3.13, which has no `waitid` there.
"""

import os
import sys

_ONLY_ON_LINUX = (
    *("O_NOATIME", "O_PATH", "O_TMPFILE", "fdatasync", "getresgid", "getresuid", "getxattr"),
    *("memfd_create", "pidfd_open", "pipe2", "posix_fadvise", "posix_fallocate"),
    *("sched_getaffinity", "setresgid", "setresuid", "listxattr", "removexattr", "setxattr"),
)


def imitate(mode):
    signal_group = os.killpg

    def killpg(group, number):
        signal_group(group, 0)
        if not _has_a_live_member(group):
            raise PermissionError(1, "Operation not permitted")
        signal_group(group, number)

    os.killpg = killpg
    for name in (*_ONLY_ON_LINUX, *{"old": ["waitid"], "new": []}[mode]):
        vars(os).pop(name, None)


def _has_a_live_member(group):
    for entry in os.scandir("/proc"):
        try:
            if entry.name.isdigit() and os.getpgid(int(entry.name)) == group:
                with open(f"{entry.path}/status", "rb") as status:
                    if b"\nState:\tZ" not in status.read():
                        return True
        except OSError:
            pass
    return False


if __name__ == "__main__":
    import shutil
    import sysconfig
    from pathlib import Path

    if sys.prefix == sys.base_prefix or sys.argv[1:] not in (["old"], ["new"]):
        sys.exit("usage: SCRATCH_VENV/bin/python tests/support/macos.py old|new")
    packages = Path(sysconfig.get_path("purelib"))
    shutil.copyfile(__file__, packages / "like_macos.py")
    start = f"import like_macos; like_macos.imitate({sys.argv[1]!r})\n"
    (packages / "like_macos.pth").write_text(start)
