# Indexes an archive. Create the claims `archive` and `index` first: see docs/guides/archive.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamseg
resources: [job.yaml]

images:
  - { name: streamseg, newName: registry.example/streamseg, newTag: 0.1.0 }

replacements:
  - source: { kind: Job, fieldPath: spec.completions }
    targets:
      - select: { kind: Job }
        fieldPaths: ["spec.template.spec.containers.[name=streamseg].env.[name=WORKERS].value"]
