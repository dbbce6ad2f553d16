# Players join the proxy, and land in the lobby. Running a server accepts Minecraft's EULA.
apiVersion: minikura.kirameki.cafe/v1alpha1
kind: ReverseProxyServer
metadata:
  name: edge
spec:
  type: VELOCITY
  externalAddress: play.example.com
  externalPort: 25565
  resources:
    memoryLimitMB: 1024
    cpuRequest: 100m
---
apiVersion: minikura.kirameki.cafe/v1alpha1
kind: MinecraftServer
metadata:
  name: lobby
spec:
  type: STATEFUL
  jarType: PAPER
  minecraftVersion: "1.21.8"
  storageSize: 5Gi
