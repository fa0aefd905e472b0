apiVersion: batch/v1
kind: Job
metadata:
  name: streamseg-index
spec:
  completionMode: Indexed
  completions: 4 # the number of shards
  parallelism: 4
  backoffLimitPerIndex: 3
  podReplacementPolicy: Failed # a terminating pod still holds its shard's lock
  podFailurePolicy:
    rules:
      # An evicted pod's replacement resumes its shard.
      - action: Ignore
        onPodConditions: [{ type: DisruptionTarget, status: "True" }]
      # A retry cannot fix an unreadable video or a bad setting. The other shards continue.
      - action: FailIndex
        onExitCodes: { operator: In, values: [1, 2] }
  template:
    metadata:
      labels: { app.kubernetes.io/name: streamseg-index }
    spec:
      restartPolicy: Never
      # The shards share the volume `index`. ReadWriteOnce does not put its pods on one node, and SQLite's
      # WAL needs all of a database's processes on one host.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: streamseg-index }
      automountServiceAccountToken: false
      # The service's variables would begin with STREAMSEG_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: streamseg
          image: streamseg
          args:
            - index
            - /archive
            - --json
            - --log-format=json
            - --shard=$(WORKER)/$(WORKERS)
            - --state=/var/lib/streamseg/shard-$(WORKER)
          env:
            - name: WORKER
              valueFrom:
                fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" }
            - name: WORKERS
              value: "set by kustomization.yaml"
            # One file is analysed per CPU. Python would otherwise count all of the node's.
            - name: PYTHON_CPU_COUNT
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: archive, mountPath: /archive, readOnly: true }
            - { name: index, mountPath: /var/lib/streamseg }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: archive
          persistentVolumeClaim: { claimName: archive, readOnly: true }
        - name: index
          persistentVolumeClaim: { claimName: index }
        - name: scratch
          emptyDir: { sizeLimit: 256Mi }
