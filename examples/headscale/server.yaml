apiVersion: headscale.barpilot.io/v1alpha1
kind: Server
metadata:
  name: tailnet
spec:
  version: 0.29.2
  host: headscale.example.com
  config:
    dns:
      base_domain: tailnet.example.net
    # Use the built-in relay, so that the server starts without reaching Tailscale's.
    derp:
      urls: []
      server:
        enabled: true
  policy:
    inline: |
      {
        "acls": [
          // Alice's machines reach each other.
          {"action": "accept", "src": ["alice@"], "dst": ["alice@:*"]},
        ],
      }
