# A Headscale user. The kind has the name that Headscale once gave its users.
apiVersion: headscale.barpilot.io/v1alpha1
kind: Namespace
metadata:
  name: alice
spec:
  server: tailnet
---
# A key for one machine of hers, in the Secret alice-laptop.
apiVersion: headscale.barpilot.io/v1alpha1
kind: PreAuthKey
metadata:
  name: alice-laptop
spec:
  namespace: alice
  duration: 24h
