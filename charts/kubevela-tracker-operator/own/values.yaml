# observe writes only reports. manage also runs managed trackers and carries out approved plans, within `grants`.
mode: observe

# What manage mode may read, create, change and delete. Whoever may write a ResourceTracker can use these rights.
grants: []
#  - apiGroups: ["", apps]
#    resources: [configmaps, secrets, services, deployments]
#    # If left out, everywhere, which cluster-scoped kinds need.
#    namespaces: [shop]

# What it may read everywhere. Tracked resources of other kinds, such as Secrets, are reported as unknown.
readable:
  - apiGroups: [""]
    resources: [configmaps, endpoints, limitranges, namespaces, persistentvolumeclaims, persistentvolumes, pods,
      resourcequotas, serviceaccounts, services]
  - apiGroups: [admissionregistration.k8s.io, apiregistration.k8s.io, apps, autoscaling, batch, core.oam.dev,
      gateway.networking.k8s.io, networking.k8s.io, policy, rbac.authorization.k8s.io, scheduling.k8s.io, storage.k8s.io]
    resources: ["*"]
# Added to the above, for your own kinds.
extraReadable: []

clusters:
  # How to reach the other clusters that entries name: none, secrets or gateway.
  via: none
  # Where KubeVela keeps its cluster Secrets.
  namespace: vela-system
  # The clusters that it may reach. If empty, all, and with `secrets` it may then read any Secret of that namespace.
  names: []
  # Lets manage mode write there, and read Secrets there. `grants` do not limit that; only each cluster's credential does.
  fullAccess: false

# How long an Application must have been gone before anything is done to its trackers.
orphanGrace: 30s
