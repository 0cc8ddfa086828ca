"""Runs the console blocks of the manual and compares their output. UPDATE=1 rewrites them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
HISTORY = "--hosts 2 --gpus 4 --start 2026-03-02 --days 7 --interval 300 --seed 3"
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(tmp_path):
    """Runs a command beside the demo history and the other tools' logs."""
    work, programs = tmp_path / "work", tmp_path / "bin"
    shutil.copytree(ROOT / "tests/fixtures/other-logs", work)
    subprocess.run([os.environ["HISTORY"], work / "logs", *HISTORY.split()], check=True)
    programs.mkdir()
    (programs / "gpulogd").symlink_to(os.environ["GPULOGD"])
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "TZ": "UTC"}

    def run(command):
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, shell=True, cwd=work, env=variables, **merged).stdout

    return run


@pytest.mark.parametrize("name", ["guide-analyst", "report", "billing", "other-logs", "export"])
def test_each_command_prints_what_is_shown(shell, name):
    def transcript(block):
        commands = re.findall(r"^\$ (.*)", block[0], re.MULTILINE)
        return "".join(f"$ {command}\n{shell(command)}" for command in commands)

    page = ROOT / f"docs/{name}.md"
    actual, blocks = BLOCK.subn(transcript, page.read_text())
    if os.environ.get("UPDATE"):
        page.write_text(actual)
    assert blocks > 0 and actual == page.read_text()


def test_the_analysts_python_prints_each_users_hours_by_day(shell, tmp_path):
    page = (ROOT / "docs/guide-analyst.md").read_text()
    assert HISTORY in page
    shell(re.search(r"^\$ (gpulogd export .*)", page, re.MULTILINE)[1])
    (tmp_path / "days.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    printed = shell(f"{sys.executable} ../days.py")
    assert "demo-cho" in printed and len(re.findall(r"^2026-03-0", printed, re.MULTILINE)) == 7
