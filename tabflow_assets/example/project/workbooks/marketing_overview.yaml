name: Marketing overview
project: [Marketing]
owner: aiko@example.com
url: https://tableau.example.com/#/workbooks/1
datasources: [tableau.acquisition, tableau.ad_report, tableau.campaigns]
columns:
  mart.ad_report: [campaign, clicks, cost_per_user, day, impressions]
  mart.daily_active_users: [day, users]
