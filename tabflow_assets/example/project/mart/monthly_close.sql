SELECT
  DATE_TRUNC(day, MONTH) AS month,
  campaign,
  SUM(cost) AS cost,
  SUM(conversions) AS conversions
FROM lake.search_ads
WHERE day BETWEEN @start_date AND @end_date
GROUP BY month, campaign
