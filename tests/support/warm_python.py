"""A stand-in for `python SCRIPT` that forks from a process with the frameworks imported.

Importing torch takes seconds, and a proof starts several runs. Tests that are about start-up,
signals or launchers use the real interpreter.
"""

import atexit
import contextlib
import ctypes
import importlib
import json
import os
import runpy
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

CLIENT = """#!{python} -IS
import json, os, socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect({address!r})
names = filter(os.path.exists, ["/proc/self/ns/user", "/proc/self/ns/mnt"])
socket.send_fds(link, [b"."], [0, 1, 2, *(os.open(name, os.O_RDONLY) for name in names)])
link.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(link.recv(1)[0])
"""


@contextlib.contextmanager
def warm_python(*modules):
    with tempfile.TemporaryDirectory() as folder:
        address, client = f"{folder}/socket", Path(folder, "python")
        client.write_text(CLIENT.format(python=sys.executable, address=address))
        client.chmod(0o755)
        with socket.create_server(address, family=socket.AF_UNIX) as listener:
            server = subprocess.Popen(
                [sys.executable, __file__, str(listener.fileno()), *modules],
                pass_fds=[listener.fileno()],
                env=os.environ | {"OMP_NUM_THREADS": "1", "FLAGS_call_stack_level": "3"},
                stderr=subprocess.DEVNULL,
            )
        try:
            yield str(client)
        finally:
            server.kill()
            server.wait()


def serve(listener):
    while True:
        link, _ = listener.accept()
        _, streams, _, _ = socket.recv_fds(link, 1, 5)
        request = json.loads(link.makefile().readline())
        if (child := os.fork()) == 0:
            for number, stream in enumerate(streams[:3]):
                os.dup2(stream, number)
            join_namespaces(streams[3:])
            os._exit(run_script(*request))
        for stream in streams:
            os.close(stream)
        with link, contextlib.suppress(OSError):
            link.sendall(bytes([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) % 256]))


def join_namespaces(handles):
    """A rerun's overlay is in the client's namespaces. Landlock cannot be passed on like this."""
    for kind, handle in zip(("user", "mnt"), handles, strict=False):
        if not os.path.samestat(os.fstat(handle), os.stat(f"/proc/self/ns/{kind}")):
            assert ctypes.CDLL(None).setns(handle, 0) == 0


def run_script(arguments, folder, environment):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    atexit._clear()
    script = os.path.abspath(arguments[0])
    sys.argv, sys.dont_write_bytecode = arguments, True
    sys.path[:1] = [os.path.dirname(script), *environment.get("PYTHONPATH", "").split(os.pathsep)]
    if "AUTOFIX_PROBE" in environment:
        probe = importlib.import_module("_autofix_probe")
        probe.stacks.user_files[__file__] = ""
        probe.start()
        sys.setprofile(None)  # the script comes through runpy here
    code = 0
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        code = stop.code or 0
    except Exception as error:
        trace = error.__traceback__
        while trace.tb_next and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        sys.last_value, code = error.with_traceback(trace), 1
        sys.excepthook(type(error), error, trace)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    return code


if __name__ == "__main__":
    for module in sys.argv[2:]:
        importlib.import_module(module)
    serve(socket.socket(fileno=int(sys.argv[1])))
