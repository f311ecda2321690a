{{- /* Nothing in this pod may depend on Berth's version or settings: a change to its template terminates sandboxes. */}}
{{- $engine := list . "engine" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "berth.metadata" $engine | nindent 2 }}
spec:
  replicas: {{ .Values.engines.count }}
  serviceName: {{ .Release.Name }}-engine
  podManagementPolicy: Parallel
  updateStrategy: { type: {{ .Values.engines.updateStrategy }} }
  # Allows a restarted engine to be uncordoned before the next one is drained.
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "berth.labels" $engine | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.labels" $engine | nindent 8 }}
      annotations: {{ toJson .Values.engines.podAnnotations }}
    spec:
      {{- include "berth.commonPodSpec" (list . .Values.engines "engine") | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.engines.drainSeconds 90 }}
      containers:
        - name: engine
          image: {{ quote .Values.images.engine }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          securityContext: { privileged: true }
          # With `dockerd` as the first argument, the image's entrypoint adds no --host option.
          args:
            - dockerd
            - --host=unix:///var/run/docker.sock
            - --host=tcp://0.0.0.0:2376
            - --tlsverify
            - --tlscacert=/engine-tls/ca.crt
            - --tlscert=/engine-tls/tls.crt
            - --tlskey=/engine-tls/tls.key
            {{- range .Values.engines.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: docker, containerPort: 2376 }
          lifecycle:
            postStart:
              exec: { command: [timeout, "600", sh, /hooks/engine.sh, arrive] }
            preStop:
              exec: { command: [sh, /hooks/engine.sh, leave, {{ .Values.engines.drainSeconds | int | quote }}] }
          readinessProbe:
            exec: { command: [docker, volume, ls, --quiet] }
            timeoutSeconds: 10
          # A restart loses every sandbox, so it requires five minutes of failed probes.
          livenessProbe:
            exec: { command: [docker, volume, ls, --quiet] }
            periodSeconds: 30
            timeoutSeconds: 25
            failureThreshold: 10
            terminationGracePeriodSeconds: 30
          resources: {{ toJson .Values.engines.resources }}
          volumeMounts:
            - { name: storage, mountPath: /var/lib/docker }
            - { name: engine-tls, mountPath: /engine-tls, readOnly: true }
            - { name: hooks, mountPath: /hooks, readOnly: true }
            {{- range .Values.engines.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: engine-tls
          secret:
            secretName: {{ quote .Values.engines.tls.serverSecret }}
            defaultMode: 256 # 0400
        - name: hooks
          configMap: { name: {{ .Release.Name }}-engine }
        {{- range .Values.engines.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: storage }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.engines.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote .Values.engines.storage.size }} }
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $engine | nindent 2 }}
spec:
  clusterIP: None
  # Workers must be able to resolve an engine's name while it drains.
  publishNotReadyAddresses: true
  selector: {{- include "berth.labels" $engine | nindent 4 }}
  ports:
    - { name: docker, port: 2376 }
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" $engine | nindent 2 }}
data:
  engine.sh: {{ .Files.Get "files/engine.sh" | quote }}
