# The management server, for the operator and for the clients that it starts. NetBird Cloud if empty.
managementURL: ""
# PEM of a private CA that signed its certificate: --set-file managementCA=ca.crt
managementCA: ""
netbirdAPI:
  # The token of a service user with the Admin role, in the release's namespace. A new one needs no restart.
  keyFromSecret:
    name: netbird-mgmt-api-key
    key: NB_API_KEY
# The client's image in routers and sidecars. If empty, the release of netbirdio/netbird that the operator pins.
routingClientImage: ""

# The groups that each namespace may use, by name. A name may end in *, and the namespace "*" adds to all.
# If empty, whoever may write the operator's kinds can join any group. For example:
#   shop: [shop-*]
#   "*": [public]
allowedGroups: {}
accessPolicies:
  # Whoever may write an AccessPolicy grants access between any groups that their namespace may use.
  enabled: false
webhook:
  # Injects SidecarProfiles. It needs cluster-wide objects, so if unset it is on unless watchNamespaces is set.
  enabled: null
