{{- $job := printf "job=%q" (include "operator.fullname" .) }}
- alert: DeckhandNetBirdKeyExpiring
  # Keys live from seconds to years, so it goes by how much of the time for renewal has passed in vain.
  expr: >-
    max by (namespace, name) (
    deckhand_netbird_setup_key_renewal_timestamp_seconds{ {{- $job }}} * 0.75
    + deckhand_netbird_setup_key_expiry_timestamp_seconds{ {{- $job }}} * 0.25
    ) < time()
  for: 1m
  labels: {severity: critical}
  annotations:
    summary: {{ "The key of SetupKey {{ $labels.namespace }}/{{ $labels.name }} is overdue for renewal." | quote }}
    description: Once it expires, no machine can join with it. The Ready condition says why it was not replaced.
- alert: DeckhandNetBirdTokenRefused
  expr: count(deckhand_object_state{ {{- $job }}, reason=~"NoToken|TokenRejected|TokenForbidden"})
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The operator has no API token that NetBird accepts.
    description: Nothing is renewed or repaired. Put a new token into the Secret {{ .Values.netbirdAPI.keyFromSecret.name }}.
