{{- define "berth.podSelector" -}}
podSelector:
  matchLabels: {{- include "berth.labels" . | nindent 4 }}
{{- end }}

{{- define "berth.metricsIngressRule" -}}
{{- /* A rule with an empty `from` would allow all sources. */}}
{{- with .Values.networkPolicy.metricsFrom -}}
- ports: [{ port: 9464 }]
  from: {{ toJson . }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "berth.metadata" (list . "api") | nindent 2 }}
spec:
  {{- include "berth.podSelector" (list . "api") | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8710 }]
      from:
        - podSelector:
            matchExpressions: [{ key: app.kubernetes.io/component, operator: NotIn, values: [engine] }]
        {{- range .Values.networkPolicy.apiFrom }}
        - {{ toJson . }}
        {{- end }}
    {{- include "berth.metricsIngressRule" . | nindent 4 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "berth.metadata" (list . "worker") | nindent 2 }}
spec:
  {{- include "berth.podSelector" (list . "worker") | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8711 }]
      from:
        - {{- include "berth.podSelector" (list . "api") | nindent 10 }}
    {{- include "berth.metricsIngressRule" . | nindent 4 }}
---
# Sandbox traffic originates from the engine's pod, so this policy is a second filter after the gateway.
# It also applies to image pulls.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "berth.metadata" (list . "engine") | nindent 2 }}
spec:
  {{- include "berth.podSelector" (list . "engine") | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 2376 }]
      from:
        - {{- include "berth.podSelector" (list . "worker") | nindent 10 }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
      to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: kube-system }
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16, 198.18.0.0/15, 240.0.0.0/4]
    {{- range .Values.networkPolicy.engineEgress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
