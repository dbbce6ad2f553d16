apiVersion: netbird.io/v1alpha1
kind: Group
metadata:
  name: runners
spec:
  name: runners
---
# The Secret setup-key-runners gets a key that is valid for 30 days, and a new one every 20.
apiVersion: netbird.io/v1alpha1
kind: SetupKey
metadata:
  name: runners
spec:
  ephemeral: true
  duration: 720h
  autoGroups:
    - localRef:
        name: runners
