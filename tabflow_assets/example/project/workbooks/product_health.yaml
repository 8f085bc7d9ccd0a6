name: Product health
project: [Product]
owner: chie@example.com
url: https://tableau.example.com/#/workbooks/3
datasources: [tableau.active_users, tableau.habits, tableau.launches, tableau.sessions]
columns:
  mart.daily_active_users: [day, launches, os, users]
  mart.weekly_habits: [active_days, day, users]
  warehouse.sessions: [day, seconds]
