name: Monthly spend
project: [Finance]
owner: ben@example.com
url: https://tableau.example.com/#/workbooks/2
datasources: [tableau.ad_spend]
columns:
  mart.ad_report: [campaign, cost, day]
