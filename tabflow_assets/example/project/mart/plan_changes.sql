-- A closed account has no later row, so its new plan is NULL.
SELECT old.valid_to AS day, old.plan AS old_plan, later.plan AS new_plan, COUNT(*) AS users
FROM warehouse.user_history AS old
LEFT JOIN warehouse.user_history AS later
  ON later.user_id = old.user_id AND later.valid_from = old.valid_to
WHERE old.valid_to IS NOT NULL
GROUP BY day, old_plan, new_plan
