"""Faults to inject into an agentctl process, through `Cli`'s `before=`."""

import errno
import itertools
import os
import signal
import stat

from agentctl.journal.database import Database


def _before_each_file_change(act):
    def watch(name, changes_something):
        real = getattr(os, name)

        def watched(*args, **options):
            if changes_something(args[0], options.get("dir_fd", options.get("src_dir_fd"))):
                act()
            return real(*args, **options)

        setattr(os, name, watched)

    def exists(path, folder):
        return os.access(path, os.F_OK, dir_fd=folder, follow_symlinks=False)

    watch("rename", exists)
    watch("replace", exists)
    watch("unlink", lambda path, folder: exists(path, folder) and str(path).endswith(".md"))
    watch("fsync", lambda descriptor, _: stat.S_ISREG(os.fstat(descriptor).st_mode))


def kill_at(point, after_sql=""):
    """SIGKILL before the nth file change or journal write, or after the nth commit.

    Nothing lasting happens between two such points, so "before" one is also "after" the last.
    With `after_sql`, points count from the first statement with that prefix.
    """
    points = itertools.count()
    armed = not after_sql

    def reach():
        if armed and next(points) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    real_run, real_close = Database.execute, Database.close

    def run(self, statement, *values):
        nonlocal armed
        armed = armed or statement.startswith(after_sql)
        if not statement.startswith("BEGIN"):
            reach()
        return real_run(self, statement, *values)

    def close(self):
        reach()
        real_close(self)

    Database.execute, Database.close = run, close
    _before_each_file_change(reach)


def fill_disk(first, last):
    """File changes number `first` to `last` fail."""
    changes = itertools.count()

    def fail():
        if first <= next(changes) <= last:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    _before_each_file_change(fail)


def fill_stdout():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)


def close_reader(*descriptors):
    """Makes each descriptor a broken pipe, as when `head` has exited."""
    reader, writer = os.pipe()
    os.close(reader)
    for descriptor in descriptors:
        os.dup2(writer, descriptor)


def shorten_lock_wait():
    from agentctl.project import project

    project._LOCK_WARNING_SECONDS = project._LOCK_TIMEOUT_SECONDS = 0.05
