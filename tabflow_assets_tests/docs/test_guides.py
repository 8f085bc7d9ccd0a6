"""Follows the tutorial and each guide as a reader would, in an empty folder.

A code block is written to a file if the text before it ends with `path`:. In a `console` block
each `$ ` line is run, and must exit with 0 unless it says `# exits with N`. Output that is shown
must match, where `...` stands for any text.
"""

import doctest
import gc
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import yaml

from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Published, Site
from tabflow_assets.cli.app import main
from tabflow_assets_tests.servers.slack import slack_server

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / "tutorial.md", *sorted((DOCS / "guides").glob("*.md"))]
BLOCK = re.compile(r"(?:`([^`\s]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ (.*?)(?: +# exits with (\d+))?\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Reader:
    """Types a page's commands. Its `prod` is the emulators, the simulator and a stand-in Slack."""

    def __init__(self, request, monkeypatch, servers):
        self.request, self.monkeypatch = request, monkeypatch
        site = Site([Published("Daily sales", ("Reports",), schedule_minutes=60)])
        tableau = servers.enter_context(serve(site)).settings()
        slack = servers.enter_context(slack_server())
        self.stand_ins = {"tableau": {"token_name": tableau.token_name, "poll_interval": "50ms"}}
        variables = {
            "GCP_PROJECT": "acme-data",
            "TABLEAU_SERVER": tableau.server,
            "TABLEAU_SITE": tableau.site,
            "TABLEAU_TOKEN": tableau.token_secret.get_secret_value(),
            "SLACK_URL": slack.webhook,
            "HEALTHCHECKS_URL": slack.heartbeat,
            "GIT_CONFIG_GLOBAL": "/dev/null",
        }
        for role in ("AUTHOR", "COMMITTER"):
            variables |= {f"GIT_{role}_NAME": "Ana", f"GIT_{role}_EMAIL": "ana@example.com"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    def type(self, command):
        """The exit code and all that was printed."""
        program, *arguments = shlex.split(command)
        if program == "cd":
            self.monkeypatch.chdir(*arguments)
            return 0, ""
        if program != "tabflow":
            done = subprocess.run(command, shell=True, capture_output=True, text=True)
            return done.returncode, done.stdout + done.stderr
        if "prod" in arguments:
            self._point_prod_at_stand_ins()
        self.monkeypatch.setattr(sys, "argv", [program, *arguments])
        printed = StringIO()
        with redirect_stdout(printed), redirect_stderr(printed), pytest.raises(SystemExit) as end:
            main()
        return end.value.code, printed.getvalue()

    def _point_prod_at_stand_ins(self):
        file = Path("tabflow.yaml")
        head = yaml.safe_load(file.read_text())
        prod = head["environments"]["prod"]
        if "bigquery" in prod and "bigquery" not in self.stand_ins:
            cloud = self.request.getfixturevalue("google_cloud")
            self.stand_ins["bigquery"], bucket = cloud.new_settings(), cloud.new_bucket()
            self.monkeypatch.setenv("LANDING_BUCKET", bucket.name)
            for path in Path("landing").rglob("*.csv"):
                bucket.blob(path.relative_to("landing").as_posix()).upload_from_filename(path)
        for section in prod.keys() & self.stand_ins.keys():
            prod[section] |= self.stand_ins[section]
        file.write_text(yaml.safe_dump(head))


@pytest.fixture
def reader(request, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    threshold = gc.get_threshold()
    with ExitStack() as servers:
        yield Reader(request, monkeypatch, servers)
    gc.set_threshold(*threshold)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_command_prints_what_the_page_shows(page, reader):
    compared = 0
    for path, language, body in BLOCK.findall(page.read_text()):
        if language != "console":
            if path:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).write_text(body)
            continue
        for command, exit_code, shown in COMMAND.findall(body):
            code, printed = reader.type(command)
            print(f"$ {command}\n{printed}", end="")
            assert code == int(exit_code or 0), command
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(shown or "...", printed, flags), command
            compared += bool(shown)
    assert compared
