apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamseg
spec:
  serviceName: streamseg
  podManagementPolicy: Parallel
  template:
    spec:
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
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: streamseg }
      containers:
        - name: streamseg
          image: streamseg
          args:
            - run
            - --json
            - --log-format=json
            - --shard=$(WORKER)/$(WORKERS)
            - --config=/etc/streamseg/streamseg.toml
            - --state=/var/lib/streamseg/state
            - --publish=tcp://0.0.0.0:5557
            - --key=/run/streamseg/server.key
            - --allow=/run/streamseg/clients.txt
            - --http=0.0.0.0:9464
            - --token=/run/streamseg/token
          env:
            - name: WORKER
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            - name: WORKERS
              value: "set by kustomization.yaml"
          ports:
            - { name: events, containerPort: 5557 }
            - { name: replay, containerPort: 5558 }
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: a throttled worker sheds frames.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/streamseg }
            - { name: config, mountPath: /etc/streamseg, readOnly: true }
            - { name: secrets, mountPath: /run/streamseg, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: streamseg }
        - name: secrets
          secret: { secretName: streamseg, defaultMode: 288 } # 0440
        - name: scratch
          emptyDir: { sizeLimit: 256Mi }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi } # the journal keeps 2 GB by default
