"""Load gpulogd's logs, measure a block of code, and mark phases. It only calls the binary."""

from __future__ import annotations

import contextlib
import datetime
import functools
import importlib.metadata
import io
import json
import os
import re
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

__all__ = ["Error", "load", "mark", "measure"]

_TIME = re.compile(r"^timestamp$|_start$")
_INTEGER = re.compile(
    r"_(c|mhz|count|index|instance|code)$|^(ecc_.*|fan_pct|pstate|running|pid|uid|code)$"
)
_DECIMAL = re.compile(r"_(s|mib|pct|w|j)$")
# The logs put an apostrophe before text that a spreadsheet would take for a formula.
_FORMULA_GUARD = r"^'(?=[=+\-@'])"

# The files of marks of the blocks that are being measured.
_measuring: list[str] = []


class Error(RuntimeError):
    """gpulogd failed. The message is its own."""


def load(
    table: str = "gpus", *paths: str | os.PathLike[str], **filters: object
) -> pandas.DataFrame:
    """One table of the logs, in time order, with times in UTC and unknown values missing.

    Without paths it reads your running recorder's logs. Each keyword is a flag of
    `gpulogd export`, such as since="7d", user=["ada", "ben"], last=True or resample="1h".
    """
    try:
        import pandas
    except ImportError as error:
        raise ImportError("gpulogd.load needs pandas: pip install pandas") from error

    command = [_binary(), "export", f"--table={table}", "--output=-", *_flags(filters), "--"]
    done = subprocess.run([*command, *paths], stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        raise Error(done.stderr.decode(errors="replace").strip())
    _pass_on_warnings(done.stderr, stacklevel=3)

    names = done.stdout[: done.stdout.index(b"\n")].decode().split(",")
    types = {name: _type_of(name) for name in names}
    # Without keep_default_na=False, a host or a user called NA or null would be read as missing.
    rows = pandas.read_csv(
        io.BytesIO(done.stdout), dtype=types, keep_default_na=False, na_values=""
    )
    for name in names:
        if _TIME.search(name):
            rows[name] = pandas.to_datetime(rows[name], utc=True)
        elif types[name] == "string":
            rows[name] = rows[name].str.replace(re.compile(_FORMULA_GUARD), "", regex=True)
    return rows


@contextlib.contextmanager
def measure(**options: object) -> Iterator[dict[str, Any]]:
    """Measures this process and its descendants for the length of a `with` block.

    Afterwards, the dictionary has the keys of `gpulogd time --json`, even if the block raised.
    Each keyword is a flag of `gpulogd time`, such as label="bs8" or poll="20ms".
    """
    # Resets the kernel's record of the peak RAM, which would include what came before.
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    with tempfile.NamedTemporaryFile(prefix="gpulogd-marks-") as marks:
        command = [_binary(), "time", "--json", f"--pid={os.getpid()}", f"--marks={marks.name}"]
        # In a session of its own, it gets no Ctrl-C that is meant for the block.
        with subprocess.Popen(
            [*command, *_flags(options)],
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as meter:
            report: dict[str, Any] = {}
            said = b""
            _measuring.append(marks.name)
            try:
                for line in meter.stderr or ():
                    said += line
                    if line.startswith(b"gpulogd: measuring"):
                        break
                else:
                    raise Error(said.decode(errors="replace").strip())
                yield report
            finally:
                _measuring.remove(marks.name)
                meter.terminate()
                printed, rest = meter.communicate()
                report.update(json.loads(printed or "{}"))
            if not report:
                raise Error(rest.decode(errors="replace").strip() or "gpulogd time was killed")
            _pass_on_warnings(said + rest, stacklevel=4)


def mark(name: str) -> None:
    """Starts a phase, under `gpulogd time` or inside `measure`. Elsewhere it does nothing."""
    line = " ".join(str(name).split()).encode(errors="replace") + b"\n"
    for path in filter(None, [os.environ.get("GPULOGD_MARKS"), *_measuring]):
        # A job must not fail because it has outlived its meter, or runs on another machine.
        with (
            contextlib.suppress(OSError),
            open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as file,
        ):
            file.write(line)


@functools.cache
def _binary() -> str:
    """The one that came in the same wheel, which a notebook's PATH may lack."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("gpulogd") or ():
            if file.name == "gpulogd" and os.access(file.locate(), os.X_OK):
                return os.fspath(file.locate())
    return "gpulogd"


def _flags(keywords: Mapping[str, object]) -> Iterator[str]:
    for keyword, value in keywords.items():
        flag = "--" + keyword.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            yield f"{flag}={_typed(value)}"


def _typed(value: object) -> str:
    """A value as it would be typed after a flag."""
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return f"{round(value.total_seconds() * 1000)}ms"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_typed, value))
    return str(value)


def _type_of(column: str) -> str:
    if _INTEGER.search(column):
        return "Int64"
    return "float64" if _DECIMAL.search(column) else "string"


def _pass_on_warnings(stderr: bytes, stacklevel: int) -> None:
    for line in stderr.decode(errors="replace").splitlines():
        if not line.startswith(("gpulogd: reading", "gpulogd: measuring")):
            warnings.warn(line.replace("warning: ", "", 1), stacklevel=stacklevel)
