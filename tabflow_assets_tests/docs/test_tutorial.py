"""Follows docs/tutorial.md: writes the files that it shows, and runs its commands in a shell."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from tabflow_assets.assets.datasource.simulator.server import serve
from tabflow_assets.assets.datasource.simulator.site import Published, Site

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def follow(text, folder):
    script = ["set -e"]
    for language, body in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            script.append(body)
        elif language != "text":
            comment, content = body.split("\n", 1)
            path = Path(comment.split()[1].rstrip(","))
            script.append(f"mkdir -p {path.parent}; printf %s {shlex.quote(content)} > {path}")
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-c", "\n".join(script)],
        cwd=folder,
        env=os.environ | {"PATH": programs},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def point_at_stand_ins(shop, cloud, simulator):
    bucket, tableau = cloud.new_bucket(), simulator.settings()
    for file in (shop / "landing").rglob("*.csv"):
        bucket.blob(file.relative_to(shop / "landing").as_posix()).upload_from_filename(file)
    head = yaml.safe_load((shop / "tabflow.yaml").read_text())
    head["environments"]["prod"]["bigquery"] |= cloud.new_settings()
    head["environments"]["prod"]["tableau"] |= {
        "token_name": tableau.token_name,
        "poll_interval": "100ms",
    }
    (shop / "tabflow.yaml").write_text(yaml.safe_dump(head))
    (shop / ".env").write_text(
        f"LANDING_BUCKET={bucket.name}\nTABLEAU_SERVER={tableau.server}\n"
        f"TABLEAU_SITE={tableau.site}\nTABLEAU_TOKEN={tableau.token_secret.get_secret_value()}\n"
    )


def test_the_tutorial_leads_from_init_to_bigquery_and_tableau(tmp_path, google_cloud):
    on_a_laptop, in_production = TUTORIAL.read_text().split("## 4.")
    laptop = follow(on_a_laptop, tmp_path)
    assert re.search(r'late\.csv, line 2, column "amount"', laptop.stderr)
    best_sellers = laptop.stdout.splitlines()[-3:]
    assert list(map(str.split, best_sellers)) == [["pen", "4.5"], ["ink", "4.25"], ["pad", "2"]]

    site = Site([Published("Daily sales", ("Reports",))])
    with serve(site) as simulator:
        point_at_stand_ins(tmp_path / "shop", google_cloud, simulator)
        production = follow(in_production, tmp_path / "shop")
    assert production.stdout.splitlines()[-3:] == best_sellers
    assert len(site.jobs) == 1
