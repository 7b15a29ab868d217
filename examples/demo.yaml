# Three tasks on a simulated feed.
#   rankloom simulate feed
#   rankloom run examples/demo.yaml --data feed --workdir work
name: demo
data:
  logs: log_*.csv
  time: time
  user: user_id
  item: item_id
  request: request_id
  tables:
    users: {path: users.csv, key: user_id}
    items: {path: items.csv, key: item_id}
features:
  user: {user_id: id, age_band: id, region: id, tenure_days: number}
  context: {network: id}
  item: {item_id: id, channel: id, tags: tags, length_s: number}
history:
  rates: [user_id, item_id, [user_id, channel]]
tasks:
  click: {label: click}
  like: {label: liked, space: click = 1, parents: [click]}
  dwell: {kind: regression, label: ln(1 + dwell_s), space: click = 1}
score: click * (1 + like) * dwell ^ 0.5
