# The init container fetches the entries for the node's device, and compiles any that the service
# lacks, or all if it is down. The application then needs neither the service nor a token.
apiVersion: apps/v1
kind: Deployment
metadata: { name: app }
spec:
  selector: { matchLabels: { app: app } }
  template:
    metadata: { labels: { app: app } }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      initContainers:
        - name: warm
          image: acme/app
          # A failure here must not keep the application from starting.
          command: [sh, -c, "clstash cache pull --pin; clstash cache warm kernels --pin || true"]
          env:
            - { name: HOME, value: /cache }
            - { name: CLSTASH_SHARED, value: "1" }
            - { name: CLSTASH_REMOTE, value: "http://clstash:7878" }
            - { name: CLSTASH_TRUSTED_KEYS, value: /trusted/ci.key.pub }
            - name: CLSTASH_TOKEN
              valueFrom: { secretKeyRef: { name: clstash-read, key: token } }
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: trusted, mountPath: /trusted }
      containers:
        - name: app
          image: acme/app
          command: [clstash, run, --, ./application]
          env:
            - { name: HOME, value: /cache }
            - { name: CLSTASH_SHARED, value: "1" }
            - { name: CLSTASH_TRUSTED_KEYS, value: /trusted/ci.key.pub }
          # No probe checks the cache: an application that has to compile is healthy all the same.
          resources:
            limits: { nvidia.com/gpu: 1 }
          volumeMounts:
            - { name: cache, mountPath: /cache }
            - { name: trusted, mountPath: /trusted }
      volumes:
        - { name: cache, emptyDir: {} }
        - { name: trusted, configMap: { name: clstash-trusted } }
