# Lets the runners reach the Service web. It needs ../key.yaml, a namespace that allows privileged pods,
# the DNS zone prod.internal in NetBird, and the chart's accessPolicies.enabled.
apiVersion: netbird.io/v1alpha1
kind: NetworkRouter
metadata:
  name: prod
spec:
  dnsZoneRef:
    name: prod.internal
  workloadOverride:
    replicas: 2
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 443
---
apiVersion: netbird.io/v1alpha1
kind: Group
metadata:
  name: web
spec:
  name: web
---
apiVersion: netbird.io/v1alpha1
kind: NetworkResource
metadata:
  name: web
spec:
  networkRouterRef:
    name: prod
    # The router's namespace; empty for this one.
    namespace: ""
  serviceRef:
    name: web
  groups:
    - localRef:
        name: web
---
apiVersion: deckhand.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: runners-to-web
spec:
  sources:
    - localRef:
        name: runners
  destinations:
    - localRef:
        name: web
  protocol: TCP
  ports: [443]
