# For the API and the workers. It has no RBAC permissions. Engines do not use it, so they do not get its cloud identity.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "service") | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
