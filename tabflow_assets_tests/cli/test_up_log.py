import logging

from tabflow_assets.cli.up import BriefErrors

CHAIN = """SensorExecutionError: Error occurred

Stack Trace:
  File "impl.py", line 401

The above exception was caused by the following exception:
OSError: No space left on device

Stack Trace:
  File "errors.py", line 279
"""


def failed_tick(at):
    error = RuntimeError(CHAIN)
    fields = {"name": "dagster.daemon", "levelno": logging.ERROR, "msg": "A tick failed."}
    return logging.makeLogRecord({**fields, "exc_info": (RuntimeError, error, None), "created": at})


def test_a_fault_that_recurs_on_every_tick_is_one_line_every_ten_minutes():
    brief = BriefErrors()

    told = [record for record in map(failed_tick, range(0, 900, 5)) if brief.filter(record)]

    assert [(record.created, logging.Formatter().format(record)) for record in told] == [
        (at, "A tick failed. OSError: No space left on device") for at in (0, 600)
    ]
