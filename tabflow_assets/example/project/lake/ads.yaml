description: The ad platform's daily report, as its console exports it.
load:
  from: landing/ads/{date:%Y/%m/%d}/report.csv
  encoding: cp932
  columns: {日付: day, キャンペーン: campaign, 表示回数: impressions, クリック数: clicks, 費用: cost}
  totals_row: 合計
partition: {column: day, start: 2026-03-02, end: 2026-03-22}
checks:
  unique: [campaign]
