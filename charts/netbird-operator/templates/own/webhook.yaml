{{- if include "netbird.hasWebhook" . }}
{{- $name := include "netbird.webhook" . }}
{{- $labels := include "operator.labels" (list . nil) }}
# The operator gives it an entry for each SidecarProfile.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote $name }}
  labels:
    {{- $labels | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "netbird.webhookService" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    {{- include "operator.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
{{- if .Values.rbac.create }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (fromYaml $labels) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $.Release.Namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- if eq $kind "Role" }}
  # Its certificates. The right to create cannot be limited to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote $name }}], verbs: [get, list, watch, update]}
  {{- else }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.serviceAccount" $ | quote }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
