# Three workers, for a RabbitMQ and a PostgreSQL that you already have. An API server has accepted this file, but it has
# not been run on a cluster. Name your image below, put each secret in a file of that name, and then:
#
#     kubectl create secret generic ackwell --from-file=database_url --from-file=amqp_url --from-file=token
#     kubectl apply --filename kubernetes.yaml
#     kubectl port-forward service/ackwell 33333
apiVersion: v1
kind: ConfigMap
metadata:
  name: ackwell
data:
  # After a change: kubectl rollout restart deployment/ackwell
  ackwell.toml: |
    database_url = { file = "/secrets/database_url" }
    amqp_url = { file = "/secrets/amqp_url" }

    [[auth.tokens]]
    name = "admin"
    role = "admin"
    token = { file = "/secrets/token" }

    [[handlers]]
    type = "Docs.Render"
    url = "http://renderer:8080/render"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ackwell
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: ackwell }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ackwell }
    spec:
      # 15 seconds more than `commands.shutdown_timeout`.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: ackwell }
      containers:
        - name: worker
          # To pass options use `args`, as `command` would take the place of the image's init.
          image: registry.example.com/ackwell:0.2.0
          ports:
            - { name: http, containerPort: 33333 }
          # A worker waits out an outage of its services, so that must not restart it.
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /app/ackwell.toml, subPath: ackwell.toml, readOnly: true }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: ackwell }
        - name: secrets
          secret: { secretName: ackwell, defaultMode: 0440 }
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: ackwell
spec:
  selector: { app.kubernetes.io/name: ackwell }
  ports:
    - { name: http, port: 33333, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ackwell
spec:
  maxUnavailable: 1
  # While the database is away no worker is ready, which must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: ackwell }
