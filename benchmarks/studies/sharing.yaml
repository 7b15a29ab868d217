name: sharing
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
  long_view: {label: long_view, space: is_click = 1, parents: [click]}
  like: {label: is_like}
  profile: {label: is_profile_enter}
  watch:  # In minutes, with the few very long views cut to three.
    kind: regression
    label: least(play_time_ms / 60000, 3)
    space: is_click = 1
    parents: [click]
