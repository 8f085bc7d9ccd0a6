"""The added filter, through the whole product and on both warehouses."""

SQL = """SELECT DATE(ts, 'Asia/Tokyo') AS day, id FROM lake.log
WHERE utc_day BETWEEN DATE(@start_time) AND DATE(@end_time)
  AND ts >= @start_time AND ts < @end_time"""


def test_a_row_delivered_days_late_does_not_depend_on_how_its_day_was_built(sandbox):
    days = {"column": "utc_day", "timezone": "UTC", "start": "2026-03-01", "end": "2026-03-05"}
    load = {"from": "landing/log/{date}/*.csv"}
    sandbox.table("lake.log", "utc_day DATE, ts TIMESTAMP, id INT64", load=load, partition=days)
    in_tokyo = {"column": "day", "timezone": "Asia/Tokyo"}
    sandbox.table("mart.t", "day DATE, id INT64", SQL, partition=in_tokyo)
    # The first is in the next day's file, which its day reads. The second comes too late.
    late = {2: "2026-03-01T16:00:00Z,1", 5: "2026-03-01T16:00:00Z,2", 4: "2026-03-04T01:00:00Z,3"}
    for day in range(1, 6):
        sandbox.deliver(f"log/2026-03-0{day}/a.csv", f"ts,id\n{late.get(day, '')}\n")
    assert sandbox.load().tables["mart.t"].source.per_day_reason is None

    assert sandbox.run()["errors"] == []
    in_one_run = sandbox.rows("mart.t")
    alone = sandbox.run("mart.t", first="2026-03-02", last="2026-03-02", force=True)

    assert alone["tables"]["mart.t"]["built"] == ["2026-03-02"]
    assert sandbox.rows("mart.t") == in_one_run == [("2026-03-02", 1), ("2026-03-04", 3)]
