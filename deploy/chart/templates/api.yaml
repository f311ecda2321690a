{{- $api := list . "api" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" $api | nindent 2 }}
spec:
  {{- if not .Values.api.autoscaling.enabled }}
  replicas: {{ .Values.api.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "berth.labels" $api | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $api | nindent 8 }}
      annotations: {{ toJson .Values.api.podAnnotations }}
    spec:
      {{- include "berth.commonPodSpec" (list . .Values.api "api") | nindent 6 }}
      {{- include "berth.servicePodSpec" . | nindent 6 }}
      containers:
        - name: api
          args: [api]
          {{- include "berth.serviceContainerSpec" . | nindent 10 }}
          env:
            {{- include "berth.serviceEnv" . | nindent 12 }}
            {{- include "berth.secretEnvVar" (list . "BERTH_API_KEY") | nindent 12 }}
            - { name: BERTH_HOST, value: 0.0.0.0 }
          ports:
            - { name: http, containerPort: 8710 }
            - { name: metrics, containerPort: 9464 }
          lifecycle:
            # The pod receives requests until every node has removed it from the Service's endpoints.
            preStop: { sleep: { seconds: 5 } }
          resources: {{ toJson .Values.api.resources }}
          volumeMounts: {{- include "berth.serviceVolumeMounts" . | nindent 12 }}
      volumes: {{- include "berth.serviceVolumes" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" $api | nindent 2 }}
  annotations: {{ toJson .Values.api.service.annotations }}
spec:
  type: {{ .Values.api.service.type }}
  selector: {{- include "berth.labels" $api | nindent 4 }}
  ports:
    - { name: http, port: 8710, targetPort: http }
{{- if .Values.api.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "berth.metadata" $api | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-api }
  minReplicas: {{ .Values.api.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.api.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .Values.api.autoscaling.cpuPercent }} }
{{- end }}
