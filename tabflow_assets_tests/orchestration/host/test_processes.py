import logging
import os

import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.orchestration.host.processes import Process
from tabflow_assets_tests.servers.tools import wait_until


def test_an_error_of_the_code_server_is_passed_on_with_its_cause_and_its_end_is_noticed(
    tmp_path, caplog
):
    (tmp_path / "broken.py").write_text("raise ValueError('the root cause')")
    command = ["dagster", "api", "grpc", "--socket", "socket", "-f", "broken.py"]
    process = Process("code server", [*command, "--lazy-load-user-code"], tmp_path, os.environ)
    try:
        (record,) = wait_until(lambda: caplog.records, "the error")
        process.require_alive()
    finally:
        process.kill()

    assert record.levelno == logging.ERROR
    assert record.getMessage().startswith("Error while importing code")
    assert "ValueError: the root cause" in record.getMessage()
    with pytest.raises(TransientError, match="Dagster's code server has stopped"):
        process.require_alive()
