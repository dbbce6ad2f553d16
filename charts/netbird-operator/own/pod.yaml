# What this operator adds to the Deployment that all charts share.
{{- $hasWebhook := include "netbird.hasWebhook" . }}
{{- with .Values.managementCA }}
annotations:
  deckhand.dev/netbird-ca: {{ quote . }}
{{- end }}
args:
  - --netbird-api-key-file=/etc/netbird/token
  - --access-policies={{ eq (toString (.Values.accessPolicies).enabled) "true" }}
  {{- with .Values.managementURL }}
  - {{ printf "--netbird-management-url=%s" . | quote }}
  {{- end }}
  {{- if .Values.managementCA }}
  - --netbird-ca-file=/etc/netbird/ca.crt
  {{- end }}
  {{- with .Values.routingClientImage }}
  - {{ printf "--netbird-client-image=%s" . | quote }}
  {{- end }}
  {{- with .Values.allowedGroups }}
  - {{ printf "--allowed-groups=%s" (toJson . | replace "$" "$$") | quote }}
  {{- end }}
  {{- if $hasWebhook }}
  - --webhook-configuration={{ include "netbird.webhook" . }}
  - --webhook-service={{ include "netbird.webhookService" . }}
  {{- end }}
{{- if $hasWebhook }}
ports:
  - name: webhook
    containerPort: 9443
{{- end }}
container:
  volumeMounts:
    - {name: netbird, mountPath: /etc/netbird, readOnly: true}
  {{- if $hasWebhook }}
  # The API server goes on calling a pod for a moment after it was told to stop.
  lifecycle:
    preStop:
      sleep: {seconds: 3}
  {{- end }}
volumes:
  - name: netbird
    projected:
      sources:
        - secret:
            name: {{ quote .Values.netbirdAPI.keyFromSecret.name }}
            # Without it the webhook must still run, and each object says what is missing.
            optional: true
            items:
              - {key: {{ quote .Values.netbirdAPI.keyFromSecret.key }}, path: token}
        {{- if .Values.managementCA }}
        - downwardAPI:
            items:
              - path: ca.crt
                fieldRef: {fieldPath: "metadata.annotations['deckhand.dev/netbird-ca']"}
        {{- end }}
