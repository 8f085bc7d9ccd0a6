description: How many users moved from one plan to another, by day.
view: true
