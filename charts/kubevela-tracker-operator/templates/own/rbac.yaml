{{- if .Values.watchNamespaces }}
{{- fail "watchNamespaces cannot be used, as trackers have no namespace; see grants and selector" }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $manages := eq .Values.mode "manage" }}
{{- $read := list "get" "list" "watch" }}
{{- /* Rules by namespace, where the empty one is the whole cluster. */}}
{{- $rules := dict "" (list) }}
{{- $wanted := list }}
{{- range concat (.Values.readable | default list) (.Values.extraReadable | default list) }}
{{- $wanted = append $wanted (merge (dict "verbs" $read) .) }}
{{- end }}
{{- if $manages }}
{{- $wanted = append $wanted (dict "apiGroups" (list "core.oam.dev") "resources" (list "resourcetrackers") "verbs" (list "patch" "delete")) }}
{{- range .Values.grants }}
{{- $wanted = append $wanted (merge (dict "verbs" (concat $read (list "create" "patch" "delete"))) .) }}
{{- end }}
{{- end }}
{{- with .Values.clusters }}
{{- $rule := dict "verbs" (list "get") }}
{{- with .names }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- if eq .via "secrets" }}
{{- $wanted = append $wanted (merge $rule (dict "apiGroups" (list "") "resources" (list "secrets") "namespaces" (list .namespace))) }}
{{- else if eq .via "gateway" }}
{{- if and $manages .fullAccess }}{{ $_ := set $rule "verbs" (list "get" "patch" "delete") }}{{ end }}
{{- $wanted = append $wanted (merge $rule (dict "apiGroups" (list "cluster.core.oam.dev") "resources" (list "clustergateways/proxy"))) }}
{{- end }}
{{- end }}
{{- range $rule := $wanted }}
{{- range $rule.namespaces | default (list "") }}
{{- $_ := set $rules . (append (get $rules . | default list) (omit $rule "namespaces")) }}
{{- end }}
{{- end }}
{{- range $namespace, $granted := $rules }}
{{- include "operator.role" (list $ (printf "%s-%s-resources" $.Release.Namespace (include "operator.fullname" $)) $namespace $granted) }}
{{- end }}
{{- end }}
