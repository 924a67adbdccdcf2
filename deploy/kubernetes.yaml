# Replicas of weft serve behind a Service. Set the image, and first make the key:
#   kubectl create secret generic weft --from-file=api-key=key.txt
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weft
spec:
  selector:
    matchLabels: {app: weft}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: weft}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30 # more than --drain-delay and --drain-timeout together
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: weft
          image: registry.example.com/weft:latest
          args:
            - serve
            - minilm=hf://sentence-transformers/all-MiniLM-L6-v2
            - --listen=:8000
            - --memory-mib=1024 # below the limit, so that a request fails before the pod does
            - --max-body-mib=8 # Requests in progress may take about 60 times this.
          env:
            - name: WEFT_API_KEY
              valueFrom:
                secretKeyRef: {name: weft, key: api-key}
            - {name: HOME, value: /cache}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
          # It answers while the models load, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 3Gi}
            # For a GPU, add nvidia.com/gpu: 1 here and --device=cuda above, and take out --memory-mib.
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: cache, emptyDir: {}} # downloads and compiled kernels
---
apiVersion: v1
kind: Service
metadata:
  name: weft
spec:
  selector: {app: weft}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: grpc, port: 8001, targetPort: http, appProtocol: kubernetes.io/h2c}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: weft
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: weft}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # On a GPU the processor says little. With an adapter for Prometheus, scale on the queue instead:
    #   - type: Pods
    #     pods:
    #       metric: {name: weft_queue_length}
    #       target: {type: AverageValue, averageValue: "32"}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
