# Warms the image's kernels in parts, side by side, and pushes them. A pod that fails is run again,
# and compiles only what it had not pushed.
apiVersion: batch/v1
kind: Job
metadata: { name: clstash-warm }
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      nodeSelector: { nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3 }
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      containers:
        - name: warm
          image: acme/app
          command: [clstash, cache, warm, kernels, --shard, auto, --push, --jobs, "2"]
          env:
            # Kubernetes tells a pod its index, but not how many there are. Keep this equal to `completions`.
            - { name: JOB_COMPLETIONS, value: "2" }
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
