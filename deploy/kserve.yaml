# weft as a runtime of KServe, and a model on it. Set the image, and first make the key:
#   kubectl create secret generic weft --from-file=api-key=key.txt
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: weft
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: onnx, version: "1"}
    - {name: huggingface, version: "1"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: registry.example.com/weft:latest
      args:
        - serve
        - "{{.Name}}=/mnt/models" # where KServe puts what storageUri names
        - --listen=:8080
      env:
        - name: WEFT_API_KEY
          valueFrom:
            secretKeyRef: {name: weft, key: api-key}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      resources:
        requests: {cpu: "2", memory: 3Gi}
        limits: {cpu: "2", memory: 3Gi}
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities: {drop: [ALL]}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: minilm
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 10
    model:
      runtime: weft
      modelFormat: {name: huggingface}
      protocolVersion: v2
      storageUri: hf://sentence-transformers/all-MiniLM-L6-v2
      # For gRPC through Knative, add: ports: [{name: h2c, containerPort: 8080}]
