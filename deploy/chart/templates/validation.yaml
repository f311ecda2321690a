{{- /* Validation that values.schema.json cannot express, or for which its error message would be unclear. */}}
{{- if eq (empty .Values.blobs.url) (empty .Values.blobs.claim) }}
{{- fail "Set exactly one of blobs.url and blobs.claim: the API and the workers must share a blob store." }}
{{- end }}

{{- if gt (len .Release.Name) 40 }}
{{- fail (printf "The release name must be at most 40 characters, because it is the prefix of pod names; got %q." .Release.Name) }}
{{- end }}

{{- if gt (int .Values.api.autoscaling.minReplicas) (int .Values.api.autoscaling.maxReplicas) }}
{{- fail (printf "api.autoscaling.minReplicas (%v) must not exceed maxReplicas (%v)." .Values.api.autoscaling.minReplicas .Values.api.autoscaling.maxReplicas) }}
{{- end }}

{{- range $name, $_ := .Values.settings }}
{{- if regexMatch "^(BERTH_(API_KEY|DATABASE_URL|ENCRYPTION_KEYS)|PGPASSWORD|TEMPORAL_API_KEY|AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)|OTEL_.*_HEADERS)$" $name }}
{{- fail (printf "settings.%s is confidential: put it in a Secret that the value secret or extraEnvFrom references." $name) }}
{{- end }}
{{- if regexMatch "^(BERTH_(HOST|PORT|DATA_DIR|BLOB_URL|MAX_SANDBOXES|(DEFAULT|GATEWAY)_IMAGE|(METRICS|WORKER)_(HOST|PORT))|TEMPORAL_(ADDRESS|NAMESPACE)|DOCKER_.*)$" $name }}
{{- fail (printf "settings.%s cannot be overridden: the chart derives it from other values." $name) }}
{{- end }}
{{- end }}

{{- $workerDeploymentCount := add .Values.engines.count .Values.engines.leaving }}
{{- $firstEngineWithoutWorker := printf "%s-engine-%d" .Release.Name $workerDeploymentCount }}
{{- if lookup "v1" "Pod" .Release.Namespace $firstEngineWithoutWorker }}
{{- fail (printf "%s would have no worker to drain it. Increase engines.leaving until the pod has been deleted." $firstEngineWithoutWorker) }}
{{- end }}
