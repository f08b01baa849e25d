# One watcher for each kind of node: a device with one version of its driver. Each runs the
# application's own image, since the driver's libraries and variables are part of an entry's key.
# To be warm before a new driver rolls out, add a watcher on the first node that has it.
apiVersion: apps/v1
kind: Deployment
metadata: { name: clstash-watcher-h100 }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: clstash-watcher, kind: h100 } }
  template:
    metadata: { labels: { app: clstash-watcher, kind: h100 } }
    spec:
      nodeSelector: { nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3 }
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: watcher
          image: acme/app
          command: [clstash, cache, warm, --recorded, --watch, --push]
          args: [--device, gpu, --jobs, "2", --max-memory, 3GiB]
          env:
            - { name: HOME, value: /cache }
            - { name: CLSTASH_SHARED, value: "1" }
            - { name: CLSTASH_REMOTE, value: "http://clstash:7878" }
            - { name: CLSTASH_SIGNING_KEY, value: /secret/ci.key }
            - { name: CLSTASH_TRUSTED_KEYS, value: /trusted/ci.key.pub }
            - name: CLSTASH_TOKEN
              valueFrom: { secretKeyRef: { name: clstash-write, key: token } }
          resources:
            limits: { memory: 7Gi, nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: secret, mountPath: /secret }
            - { name: trusted, mountPath: /trusted }
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: secret, secret: { secretName: clstash-write } }
        - { name: trusted, configMap: { name: clstash-trusted } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: clstash-watcher-cpu }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: clstash-watcher, kind: cpu } }
  template:
    metadata: { labels: { app: clstash-watcher, kind: cpu } }
    spec:
      nodeSelector: { node.kubernetes.io/instance-type: c7i.4xlarge }
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: watcher
          image: acme/app
          command: [clstash, cache, warm, --recorded, --watch, --push]
          args: [--device, cpu, --jobs, "2", --max-memory, 3GiB]
          env:
            - { name: HOME, value: /cache }
            - { name: CLSTASH_SHARED, value: "1" }
            - { name: CLSTASH_REMOTE, value: "http://clstash:7878" }
            - { name: CLSTASH_SIGNING_KEY, value: /secret/ci.key }
            - { name: CLSTASH_TRUSTED_KEYS, value: /trusted/ci.key.pub }
            - name: CLSTASH_TOKEN
              valueFrom: { secretKeyRef: { name: clstash-write, key: token } }
          resources:
            limits: { memory: 7Gi }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: secret, mountPath: /secret }
            - { name: trusted, mountPath: /trusted }
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: secret, secret: { secretName: clstash-write } }
        - { name: trusted, configMap: { name: clstash-trusted } }
