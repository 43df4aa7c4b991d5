apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels:
    heritage: {{ .Release.Service }}
data:
  open: "yes"
  {{- if .Values.sale }}
  sale: "yes"
  {{- end }}
