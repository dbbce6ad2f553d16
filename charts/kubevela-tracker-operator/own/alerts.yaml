{{- $job := printf "job=%q" (include "operator.fullname" .) }}
- alert: DeckhandTrackerNotCurrent
  expr: max by (name) (deckhand_tracker_warning{ {{- $job }}, reason="NoCurrentTracker"})
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: {{ "KubeVela may collect the tracker {{ $labels.name }} with all that it lists." | quote }}
    description: Its Application has no current tracker. The TrackerReport's warning names what is at risk.
- alert: DeckhandTrackerNearSizeLimit
  expr: max by (name) (deckhand_tracker_warning{ {{- $job }}, reason="NearSizeLimit"})
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: {{ "The tracker {{ $labels.name }} is close to etcd's size limit." | quote }}
    description: The next release may not fit. Compress the tracker, or split the application.
