# A simulated news feed, whose stories last about half a day and whose clicks are logged apart.
#   rankloom simulate news --setting news
#   rankloom run examples/news.yaml --data news --workdir work --date 2026-01-07T11:00
# Then hour by hour (with real logs, leave --date out):
#   rankloom refresh examples/news.yaml --data news --workdir work --date 2026-01-07T12:00
name: news
data:
  logs: impressions/*
  time: time
  period: 1h
  user: user_id
  item: item_id
  request: request_id
  tables:
    users: {path: users.csv, key: user_id}
  events:
    clicks: {path: clicks/*, key: [user_id, item_id], time: clicked_at, within: 10m}
features:
  user: {user_id: id, age_band: id, region: id}
  item: {item_id: id, topic: id, source: id}
history:
  rates: [item_id, [user_id, topic]]
  half_lives: [2h, 2d]
tasks:
  click: {label: clicks.count > 0}
  read: {kind: regression, label: ln(1 + clicks.seconds), space: clicks.count > 0}
score: click
