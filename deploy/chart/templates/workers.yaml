{{- /* The variables that connect a Docker client to one engine. Takes (list $ ENGINE_INDEX). */ -}}
{{- define "berth.dockerEnv" -}}
{{- $release := (first .).Release -}}
- { name: DOCKER_HOST, value: "tcp://{{ $release.Name }}-engine-{{ last . }}.{{ $release.Name }}-engine.{{ $release.Namespace }}.svc:2376" }
- { name: DOCKER_TLS_VERIFY, value: "1" }
- { name: DOCKER_CERT_PATH, value: /engine-tls }
{{- end }}

{{- $worker := list . "worker" }}
{{- range $engineIndex := until (int (add .Values.engines.count .Values.engines.leaving)) }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker-{{ $engineIndex }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" $worker | nindent 4 }}
spec:
  replicas: {{ .Values.workers.perEngine }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "berth.labels" $worker | nindent 6 }}
      berth/engine: {{ quote $engineIndex }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" $worker | nindent 8 }}
        berth/engine: {{ quote $engineIndex }}
      annotations: {{ toJson .Values.workers.podAnnotations }}
    spec:
      {{- include "berth.commonPodSpec" (list . .Values.workers "worker") | nindent 6 }}
      {{- include "berth.servicePodSpec" . | nindent 6 }}
      initContainers:
        # Not in the engine's pod, so that a new image does not restart the engine, and the engine has no registry credentials.
        - name: pull-images
          image: {{ quote .Values.images.engine }}
          {{- include "berth.restrictedContainerSpec" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              until docker version >/dev/null; do sleep 2; done
              for image; do docker image inspect "$image" >/dev/null 2>&1 || docker pull --quiet "$image"; done
            - pull-images
            - {{ quote .Values.images.gateway }}
            - {{ quote .Values.images.sandbox }}
          env:
            {{- include "berth.dockerEnv" (list . $engineIndex) | nindent 12 }}
            - { name: DOCKER_CONFIG, value: /login }
          resources: {{ toJson .Values.workers.resources }}
          volumeMounts:
            - { name: engine-tls, mountPath: /engine-tls, readOnly: true }
            {{- if .Values.images.pullSecret }}
            - { name: login, mountPath: /login, readOnly: true }
            {{- end }}
      containers:
        - name: worker
          args: [worker]
          {{- include "berth.serviceContainerSpec" . | nindent 10 }}
          env:
            {{- include "berth.serviceEnv" . | nindent 12 }}
            {{- include "berth.dockerEnv" (list . $engineIndex) | nindent 12 }}
            - { name: BERTH_MAX_SANDBOXES, value: {{ quote .Values.engines.maxSandboxes }} }
            - { name: BERTH_WORKER_PORT, value: "8711" }
            - name: BERTH_WORKER_HOST
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
          ports:
            - { name: calls, containerPort: 8711 }
            - { name: metrics, containerPort: 9464 }
          resources: {{ toJson .Values.workers.resources }}
          volumeMounts:
            {{- include "berth.serviceVolumeMounts" . | nindent 12 }}
            - { name: engine-tls, mountPath: /engine-tls, readOnly: true }
      volumes:
        {{- include "berth.serviceVolumes" . | nindent 8 }}
        - name: engine-tls
          secret:
            secretName: {{ quote .Values.engines.tls.clientSecret }}
            defaultMode: 288 # 0440
            items:
              - { key: ca.crt, path: ca.pem }
              - { key: tls.crt, path: cert.pem }
              - { key: tls.key, path: key.pem }
        {{- with .Values.images.pullSecret }}
        - name: login
          secret:
            secretName: {{ quote . }}
            items: [{ key: .dockerconfigjson, path: config.json }]
        {{- end }}
{{- end }}
{{- end }}
