{{/* A component's labels. Takes (list $ COMPONENT). There is no version label: it would restart the engines on every upgrade. */}}
{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The name, namespace and labels of a component's object. Takes (list $ COMPONENT). */}}
{{- define "berth.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* The pod spec fields that all components share. Takes (list $ COMPONENT_VALUES COMPONENT). */}}
{{- define "berth.commonPodSpec" -}}
{{- $root := first . }}
{{- $values := index . 1 -}}
automountServiceAccountToken: false
{{- /* With service links, the Service berth-api would inject variables such as BERTH_API_PORT. */}}
enableServiceLinks: false
{{- with $root.Values.images.pullSecret }}
imagePullSecrets: [{ name: {{ quote . }} }]
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
affinity:
  {{- with $values.affinity }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {{- include "berth.labels" (list $root (last .)) | nindent 14 }}
  {{- end }}
{{- end }}

{{/* The templates below are shared by the API and the workers. They take the root context, unless stated otherwise. */}}

{{- define "berth.servicePodSpec" -}}
serviceAccountName: {{ .Release.Name }}-service
terminationGracePeriodSeconds: {{ add (.Values.settings.BERTH_SHUTDOWN_SECONDS | default 20) (.Values.settings.BERTH_SHUTDOWN_DELAY_SECONDS | default 0) 30 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "berth.restrictedContainerSpec" -}}
imagePullPolicy: {{ .Values.images.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "berth.serviceContainerSpec" -}}
image: {{ quote .Values.images.berth }}
{{ include "berth.restrictedContainerSpec" . }}
{{- with .Values.extraEnvFrom }}
envFrom: {{ toJson . }}
{{- end }}
startupProbe:
  httpGet: { path: /healthz, port: metrics }
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /healthz, port: metrics }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: metrics }
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* An environment variable from the Secret that .Values.secret names. Takes (list $ KEY). */}}
{{- define "berth.secretEnvVar" -}}
- name: {{ last . }}
  valueFrom: { secretKeyRef: { name: {{ quote (first .).Values.secret }}, key: {{ last . }} } }
{{- end }}

{{- define "berth.serviceEnv" -}}
{{- $chartSettings := dict
  "BERTH_DEFAULT_IMAGE" .Values.images.sandbox
  "BERTH_GATEWAY_IMAGE" .Values.images.gateway
  "BERTH_METRICS_HOST" "0.0.0.0"
  "BERTH_METRICS_PORT" "9464"
  "TEMPORAL_ADDRESS" .Values.temporal.address
  "TEMPORAL_NAMESPACE" .Values.temporal.namespace }}
{{- with .Values.blobs.url }}{{ $_ := set $chartSettings "BERTH_BLOB_URL" . }}{{ end }}
{{- $defaultSettings := dict "BERTH_URL" (printf "http://%s-api.%s.svc:8710" .Release.Name .Release.Namespace) -}}
{{ include "berth.secretEnvVar" (list . "BERTH_DATABASE_URL") }}
{{ include "berth.secretEnvVar" (list . "BERTH_ENCRYPTION_KEYS") }}
{{- range $name, $value := mergeOverwrite $defaultSettings .Values.settings $chartSettings }}
{{- /* toJson prevents a large number from rendering as 1e+06. $ is escaped, because Kubernetes expands $(NAME). */}}
- { name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | quote }} }
{{- end }}
{{- end }}

{{- define "berth.serviceVolumeMounts" -}}
- { name: tmp, mountPath: /tmp }
- { name: data, mountPath: /data }
{{- range .Values.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "berth.serviceVolumes" -}}
- { name: tmp, emptyDir: {} }
{{- with .Values.blobs.claim }}
- { name: data, persistentVolumeClaim: { claimName: {{ quote . }} } }
{{- else }}
- { name: data, emptyDir: {} }
{{- end }}
{{- range .Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end }}
