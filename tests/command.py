"""Runs the `streamsplit` command for a test. The `cli` fixture is a `Command`."""

import contextlib
import io
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from unittest import mock

from streamsplit import errors
from streamsplit.cli import main

# polars takes these once, when it is imported.
LIMITS_OF_A_PROCESS = {"--threads", "--memory-limit"}


class Command:
    """Works in an empty folder, with its own folder for temporary files, which it must empty."""

    def __init__(self, folder):
        self.folder = folder
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.started = []

    def __call__(self, *arguments, stdin="", status=0, **options):
        """In this process, which is far quicker, unless there are options for Popen or limits."""
        arguments = [str(argument) for argument in arguments]
        if options or LIMITS_OF_A_PROCESS.intersection(arguments):
            return self.in_new_process(*arguments, stdin=stdin, status=status, **options)
        result = self._checked(self._in_this_process(arguments, stdin))
        assert result.returncode == status, result.stderr
        return result

    def in_new_process(self, *arguments, stdin="", status=0, **options):
        """For where the real exit code, pipes or imports are the point."""
        result = self.finish(self.start(*arguments, **options), stdin)
        assert result.returncode == status, result.stderr
        return result

    def start(self, *arguments, env=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "streamsplit", *map(str, arguments)]
        environment = {**os.environ, "TMPDIR": str(self.scratch), **dict(env)}
        process = subprocess.Popen(
            command, cwd=self.folder, env=environment, text=True, **pipes | options
        )
        self.started.append(process)
        return process

    def finish(self, process, stdin=""):
        stdout, stderr = process.communicate(stdin if process.stdin else None, timeout=180)
        return self._checked(
            subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
        )

    def _checked(self, result):
        assert "Traceback" not in (result.stderr or "")
        assert not list(self.scratch.iterdir())
        return result

    def _in_this_process(self, arguments, stdin):
        """Whatever the command sets for its whole process is put back."""
        log = logging.getLogger("streamsplit")
        with contextlib.ExitStack() as stack:
            stdout = stack.enter_context(_stream("strict"))
            stderr = stack.enter_context(_stream("backslashreplace"))
            given = io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")
            stack.callback(log.setLevel, log.level)
            for context in (
                contextlib.chdir(self.folder),
                warnings.catch_warnings(),
                mock.patch.multiple(sys, stdin=given, stdout=stdout, stderr=stderr),
                # A plain dict, so that polars never sees a folder that is about to go.
                mock.patch.object(os, "environ", dict(os.environ)),
                mock.patch.object(tempfile, "tempdir", str(self.scratch)),
                mock.patch.object(log, "handlers", []),
                mock.patch.object(errors, "speaks_of_flags", True),
            ):
                stack.enter_context(context)
            try:
                status = main.run(arguments)
            except Exception as error:
                status = main.report(error)
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def _stream(on_error):
    return tempfile.TemporaryFile("w+", encoding="utf-8", errors=on_error)
