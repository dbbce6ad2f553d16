# A release that needs no KubeVela. It takes `mode: manage`, and a grant for ConfigMaps in the namespace default.
apiVersion: core.oam.dev/v1beta1
kind: ResourceTracker
metadata:
  name: deckhand-example.default.v1
  labels:
    app.oam.dev/name: deckhand-example
    app.oam.dev/namespace: default
    deckhand.dev/managed: "true"
spec:
  type: versioned
  applicationGeneration: 1
  managedResources:
    - apiVersion: v1
      kind: ConfigMap
      namespace: default
      name: deckhand-example
      raw:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: deckhand-example
        data:
          greeting: hello
