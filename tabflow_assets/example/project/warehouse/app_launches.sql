-- A day in Tokyo waits for two UTC days of logs, and takes in its late events from any other.
SELECT
  DATE(l.ts, 'Asia/Tokyo') AS day,
  l.ts,
  l.user_id,
  l.client.os,
  u.plan,
  l.campaign
FROM lake.server_log AS l
LEFT JOIN lake.users AS u USING (user_id)
WHERE l.ts >= @start_time AND l.ts < @end_time
  AND l.event = 'app_launch'
