name: Daily users
reads: [mart.dau]
