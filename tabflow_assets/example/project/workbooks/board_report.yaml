name: Board report
project: [Management]
owner: dan@example.com
url: https://tableau.example.com/#/workbooks/4
datasources: [tableau.company_kpis]
