{{- $job := printf "job=%q" (include "operator.fullname" .) }}
- alert: DeckhandMinikuraBackendUnjoinable
  expr: max by (namespace, name) (deckhand_minikura_unjoinable_backends{ {{- $job }}}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{ "Players cannot join some servers through the proxy {{ $labels.namespace }}/{{ $labels.name }}." | quote }}
    description: Its Remarks condition says why. Mend those servers, or leave them out with backendSelector.
