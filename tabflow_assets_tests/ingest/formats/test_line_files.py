import gzip

from tabflow_assets_tests.ingest.deliveries import DAY, lake, read, refusal


def test_ltsv_is_read_by_label():
    table = lake("host STRING, status INT64", null_values={"status": ["-"]}, comment="#")
    text = "# started\nhost:a:80\tstatus:200\r\n\nstatus:-\thost:-\nhost:\n"
    assert read(table, text, "a.ltsv") == [("a:80", 200), ("-", None), (None, None)]
    assert "line 2:\n  The line is not LTSV" in refusal(table, "host:a\noops\n", "a.ltsv")
    assert "twice" in refusal(table, "host:a\thost:b\n", "a.ltsv")
    assert '"agent"' in refusal(table, "host:a\tagent:b\n", "a.ltsv")


def test_each_line_is_one_text_whatever_it_holds():
    table = lake("day DATE, line STRING", partition="day", format="lines")
    lines = ['{"a": 1}', ' "open,\tquote ', "Total", "a\u2028b"]
    data = gzip.compress("\r\n".join([*lines, "", ""]).encode())
    assert read(table, data, "a.csv.gz") == [(DAY, line) for line in lines]
