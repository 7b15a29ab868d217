# kuairand.yaml by the hour: a row's history reaches up to the hour before it.
# Short-video impressions from KuaiRand-Pure (Gao et al., CIKM 2022; CC BY-SA 4.0):
# https://zenodo.org/records/10439422
#   rankloom run examples/kuairand_hourly.yaml --data DIR --workdir work
name: kuairand_hourly
data:
  logs: log_standard_*_pure.csv*
  time: time_ms
  timezone: Asia/Shanghai
  period: 1h
  user: user_id
  item: video_id
  tables:
    users: {path: user_features_pure.csv*, key: user_id}
    videos: {path: video_features_basic_pure.csv*, key: video_id}
  split: {validation_days: 1, test_days: 2}
features:
  user:
    user_active_degree: id
    is_live_streamer: id
    is_video_author: id
    follow_user_num: number
    fans_user_num: number
    friend_user_num: number
    register_days: number
    # Profile columns that the publisher has anonymised.
    onehot_feat0: id
    onehot_feat1: id
    onehot_feat2: id
    onehot_feat3: id
    onehot_feat4: id
    onehot_feat6: id
    onehot_feat7: id
    onehot_feat8: id
    onehot_feat9: id
    onehot_feat10: id
    onehot_feat11: id
  context:
    tab: id
    hour: {type: id, sql: hourmin // 100}
  item:
    video_id: id
    author_id: id
    upload_type: id
    video_type: id
    music_type: id
    server_width: number
    server_height: number
    duration_ms: number
    duration_band: {type: id, sql: floor(log2(duration_ms / 1000 + 1))::INT}
    tag: {type: tags, separator: ","}
history:
  rates: [user_id, video_id, author_id, [user_id, tab], [user_id, duration_band], [video_id, tab]]
  half_lives: [2h, 2d, 30d]
  smoothing: 5
tasks:
  click: {label: is_click}
  long_view: {label: long_view, space: is_click = 1, parents: [click]}
  like: {label: is_like}
  completion:
    kind: regression
    label: least(play_time_ms / duration_ms, 1)
    space: is_click = 1 AND duration_ms > 0
model: {type: ple}
score: click * long_view ^ 0.5
evaluation: {slices: [tab]}
