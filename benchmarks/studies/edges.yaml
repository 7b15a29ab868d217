name: edges
data:
  logs: log_standard_*_pure.csv*
  time: strptime(date::VARCHAR, '%Y%m%d')
  user: user_id
  item: video_id
  tables:
    users: {path: user_features_pure.csv*, key: user_id}
    videos: {path: video_features_basic_pure.csv*, key: video_id}
  split: {validation_days: 1, test_days: 2}
features:
  user: {user_id: id, user_active_degree: id}
  context: {tab: id}
  item: {video_id: id, author_id: id, duration_ms: number, tag: tags}
tasks:
  click: {label: is_click}
  like: {label: is_like, space: is_click = 1, parents: [click]}
  watch:  # In minutes, with the few very long views cut to three.
    kind: regression
    label: least(play_time_ms / 60000, 3)
    space: is_click = 1
    parents: [click]
model:
  type: dbmtl
  bottom: mlp
  embedding_dim: 8
  expert_units: [64]
  tower_units: [32]
  levels: 2
  dropout: 0.1
training: {epochs: 4, patience: 1, batch_size: 1024, learning_rate: 0.002}
