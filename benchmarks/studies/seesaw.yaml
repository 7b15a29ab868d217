# No history rates: they would hand each task's labels to the other's single-task network.
name: seesaw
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
  view_through: {label: long_view}
  completion:
    kind: regression
    weight: 1
    label: least(play_time_ms / duration_ms, 1)
    space: is_click = 1 AND duration_ms > 0
    parents: [view_through]
model: {embedding_dim: 8, expert_units: [64], tower_units: [32], levels: 2, dropout: 0.1}
training: {epochs: 4, patience: 1, batch_size: 1024, learning_rate: 0.002}
