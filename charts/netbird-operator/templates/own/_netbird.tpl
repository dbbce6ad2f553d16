{{/* Empty for no. */}}
{{- define "netbird.hasWebhook" -}}
{{- $enabled := (.Values.webhook).enabled -}}
{{- if ternary $enabled (empty .Values.watchNamespaces) (kindIs "bool" $enabled) }}true{{ end -}}
{{- end }}

{{/* The release's namespace is in it, as two releases elsewhere may share a name. */}}
{{- define "netbird.webhook" -}}
{{ .Release.Namespace }}-{{ include "operator.fullname" . }}-webhook
{{- end }}

{{- define "netbird.webhookService" -}}
{{ include "operator.fullname" . | trunc 55 | trimSuffix "-" }}-webhook
{{- end }}
