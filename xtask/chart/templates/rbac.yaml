{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "operator.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "operator.labels" (list . nil) | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $name := include "operator.fullname" . }}
{{- $events := dict "apiGroups" (list "events.k8s.io") "resources" (list "events") "verbs" (list "create") }}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "update") }}
{{- $rules := append (.Files.Get "rules.yaml" | fromYamlArray) $events }}
{{- include "operator.role" (list . (printf "%s-lease" $name) .Release.Namespace (list $leases)) }}
{{- /* The release's namespace is in these names, as two releases elsewhere may share a name. */}}
{{- range .Values.watchNamespaces | default (list "") | uniq }}
{{- include "operator.role" (list $ (printf "%s-%s" $.Release.Namespace $name) . $rules) }}
{{- end }}
{{- end }}
