"""Runs a command on a terminal, and prints all that it showed.

The first argument is a JSON list of steps: the text to wait for, and the keys to type then. The rest is the command.
"""

import contextlib
import json
import os
import pty
import signal
import sys
import termios

PATIENCE_SECONDS = 100

pid, terminal = pty.fork()
if pid == 0:
    termios.tcsetwinsize(0, (50, 120))
    os.execv(sys.argv[2], sys.argv[2:])

signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(PATIENCE_SECONDS)
shown, passed = b"", 0
try:
    for text, keys in json.loads(sys.argv[1]):
        while text.encode() not in shown[passed:]:
            shown += os.read(terminal, 4096)
        passed = shown.index(text.encode(), passed) + len(text.encode())
        # A password's prompt is printed just before the echo is turned off.
        while keys and text.startswith("Password") and termios.tcgetattr(terminal)[3] & termios.ECHO:
            os.sched_yield()
        os.write(terminal, keys.encode())
    # Linux ends a terminal's output with an error.
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 4096):
            shown += chunk
finally:
    print(shown.decode(errors="replace"))
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
