# New pods with this label join NetBird before they start. Their namespace must allow privileged pods.
apiVersion: netbird.io/v1alpha1
kind: SidecarProfile
metadata:
  name: runners
spec:
  setupKeyRef:
    name: runners
  podSelector:
    matchLabels:
      app: runner
