WITH events AS (
  SELECT DATE(ts, 'Asia/Tokyo') AS day, user_id, ts
  FROM lake.server_log
  WHERE ts >= @start_time AND ts < @end_time
),

gaps AS (
  SELECT
    day,
    user_id,
    ts,
    TIMESTAMP_DIFF(ts, LAG(ts) OVER (PARTITION BY day, user_id ORDER BY ts), MINUTE) AS idle_minutes
  FROM events
),

numbered AS (
  SELECT
    day,
    user_id,
    ts,
    COUNTIF(idle_minutes IS NULL OR idle_minutes >= 30)
      OVER (PARTITION BY day, user_id ORDER BY ts) AS session
  FROM gaps
)

SELECT
  day,
  user_id,
  session,
  MIN(ts) AS started_at,
  TIMESTAMP_DIFF(MAX(ts), MIN(ts), SECOND) AS seconds,
  COUNT(*) AS events
FROM numbered
GROUP BY day, user_id, session
