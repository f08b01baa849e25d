# The cache service, at http://clstash:7878 within its namespace. It needs no GPU.
# Across a network that you don't trust, add --tls-cert and --tls-key.
apiVersion: v1
kind: Service
metadata: { name: clstash }
spec:
  selector: { app: clstash }
  ports: [{ name: http, port: 7878 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: clstash }
spec:
  serviceName: clstash
  replicas: 1 # Replicas would not share their entries.
  selector: { matchLabels: { app: clstash } }
  template:
    metadata: { labels: { app: clstash } }
    spec:
      enableServiceLinks: false # They would set variables that start with CLSTASH_.
      securityContext:
        runAsNonRoot: true
        fsGroup: 2000 # On OpenShift, delete this line: it assigns its own.
      containers:
        - name: service
          image: acme/app
          command: [clstash, serve, --listen, "0.0.0.0:7878"]
          env:
            - { name: CLSTASH_DIR, value: /data/clstash }
            - { name: CLSTASH_MAX_SIZE, value: 10GiB }
            # fsGroup makes the volume group-writable at each mount. Only this pod mounts it.
            - { name: CLSTASH_SHARED, value: "1" }
            - { name: CLSTASH_TRUSTED_KEYS, value: /trusted/ci.key.pub }
            - name: CLSTASH_TOKEN
              valueFrom: { secretKeyRef: { name: clstash-write, key: token } }
            - name: CLSTASH_READ_TOKEN
              valueFrom: { secretKeyRef: { name: clstash-read, key: token } }
          ports: [{ name: http, containerPort: 7878 }]
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: trusted, mountPath: /trusted }
      volumes:
        - { name: trusted, configMap: { name: clstash-trusted } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 25Gi } }
