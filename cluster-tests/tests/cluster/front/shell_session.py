"""Types into the command in the arguments, on a terminal, and waits for each answer."""

import os
import pty
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execve(sys.argv[1], sys.argv[1:], {"TERM": "xterm"})

unread = b""


def expect(text):
    global unread
    while text not in unread:
        unread += os.read(terminal, 4096)
    unread = unread.partition(text)[2]


def type_at(prompt, keys):
    expect(prompt)
    os.write(terminal, keys)


type_at(b"tailwater> ", b"SELECT nonsense;\r")
expect(b"error: ")
type_at(b"tailwater> ", b"SELECT 6 *\r")
type_at(b"... ", b"7 AS n;\r")
expect(b'{"n":42}')
type_at(b"tailwater> ", b"SELECT n FROM generate_series(1, 9000000000000000) AS s(n) WHERE n % 20 = 0;\r")
type_at(b'{"n":', b"\x03")
expect(b"cancelled")
type_at(b"tailwater> ", b"\\q\r")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
