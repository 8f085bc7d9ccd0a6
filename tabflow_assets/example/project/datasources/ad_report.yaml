name: 広告レポート
project: [Marketing, Daily]
reads: [mart.ad_report]
verify: {field: Day, column: day, sums: {Cost: cost, Clicks: clicks}}
