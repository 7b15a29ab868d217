# TF Serving for the model named `feed`. Replace that word with your config's name.
apiVersion: v1
kind: ConfigMap
metadata:
  name: feed-serving
data:
  monitoring.config: |
    prometheus_config { enable: true path: "/monitoring/prometheus/metrics" }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: feed-serving
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: feed-serving}
  template:
    metadata:
      labels: {app: feed-serving}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000}
      containers:
        - name: serving
          image: tensorflow/serving:2.21.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_name=feed
            - --model_base_path=/work/serving/feed
            - --file_system_poll_wait_seconds=10
            # Batching stays off: it merges requests, which could then pass the model's limit of
            # 10,000 candidates together and all fail.
            - --monitoring_config_file=/config/monitoring.config
            # A gRPC connection stays on one pod. Renewing it spreads callers over new pods.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=60000
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # The status route answers 200 in any state; metadata only when a version is loaded.
          startupProbe:
            httpGet: {path: /v1/models/feed/metadata, port: rest}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /v1/models/feed/metadata, port: rest}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
          lifecycle:
            # Keeps answering until the Service has stopped sending new connections.
            preStop:
              exec: {command: [sleep, "15"]}
          resources:
            # Two versions are in memory during a swap.
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: work, mountPath: /work, readOnly: true}
            - {name: config, mountPath: /config}
      volumes:
        - name: work
          persistentVolumeClaim: {claimName: rankloom-work}
        - name: config
          configMap: {name: feed-serving}
---
apiVersion: v1
kind: Service
metadata:
  name: feed-serving
spec:
  selector: {app: feed-serving}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: rest, port: 8501, targetPort: rest}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: feed-serving
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: feed-serving}
