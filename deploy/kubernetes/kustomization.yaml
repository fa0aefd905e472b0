# Make the files in secrets/ first: see docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamseg
resources: [namespace.yaml, service.yaml, statefulset.yaml]

# The number of workers. Change it here, never with `kubectl scale`: each worker's --shard needs it.
replicas:
  - { name: streamseg, count: 2 }

images:
  - { name: streamseg, newName: registry.example/streamseg, newTag: 0.1.0 }

labels:
  - pairs: { app.kubernetes.io/name: streamseg }
    includeSelectors: true

# Their names end in a hash of their contents, so a change restarts the workers.
configMapGenerator:
  - name: streamseg
    files: [streamseg.toml]
secretGenerator:
  - name: streamseg
    files: [secrets/server.key, secrets/clients.txt, secrets/token, secrets/camera-password]

replacements:
  - source: { kind: StatefulSet, fieldPath: spec.replicas }
    targets:
      - select: { kind: StatefulSet }
        fieldPaths: ["spec.template.spec.containers.[name=streamseg].env.[name=WORKERS].value"]
