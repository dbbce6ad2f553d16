apiVersion: v1
kind: Secret
metadata:
  name: netbird
stringData:
  config.yaml: |
    server:
      listenAddress: ":8080"
      exposedAddress: "@URL@"
      authSecret: "@SECRET@"
      dataDir: /data
      disableAnonymousMetrics: true
      disableGeoliteUpdate: true
      auth:
        issuer: "@URL@/oauth2"
        dashboardRedirectURIs: ["http://localhost/auth"]
        cliRedirectURIs: ["http://localhost:53000/"]
---
apiVersion: v1
kind: Service
metadata:
  name: netbird
spec:
  selector: {app.kubernetes.io/name: netbird}
  ports:
    - {name: http, port: 8080}
    - {name: stun, port: 3478, protocol: UDP}
---
apiVersion: v1
kind: Pod
metadata:
  name: netbird
  labels: {app.kubernetes.io/name: netbird}
spec:
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: server
      image: netbirdio/netbird-server:@RELEASE@
      env:
        - {name: NB_SETUP_PAT_ENABLED, value: "true"}
        - {name: NB_DISABLE_GEOLOCATION, value: "true"}
        # Its check for updates has no switch.
        - {name: HTTPS_PROXY, value: "http://127.0.0.1:1"}
      readinessProbe:
        httpGet: {path: /api/instance, port: 8080}
        periodSeconds: 1
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: config, mountPath: /etc/netbird}
        - {name: data, mountPath: /data}
  volumes:
    - {name: config, secret: {secretName: netbird}}
    - {name: data, emptyDir: {}}
