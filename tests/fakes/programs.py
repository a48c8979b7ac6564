"""Programs for tests to start."""

import io
import sys
import zipfile
from importlib.resources import files

from llamaplan.engine.locate import program


def write_program(folder, name, code):
    """A program that runs this Python. On Windows it is a real .exe, made as pip makes them."""
    path = program(folder, name)
    if sys.platform != "win32":
        path.write_text(f"#!{sys.executable} -IS\n{code}\n", "utf-8")
        path.chmod(0o755)
        return path
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("__main__.py", code)
    launcher = files("distlib").joinpath("t64.exe").read_bytes()
    path.write_bytes(launcher + f'#!"{sys.executable}" -IS\n'.encode() + archive.getvalue())
    return path
