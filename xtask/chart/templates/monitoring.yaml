{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "operator.metadata" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "operator.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # Series about an object keep its namespace, so that alerts reach its team.
      honorLabels: true
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "operator.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  {{ .Chart.Name }}.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
