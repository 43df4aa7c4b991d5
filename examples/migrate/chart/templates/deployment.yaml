apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels:
    heritage: {{ .Release.Service }}
spec:
  # No `heritage` from here on: it changes from Tiller to Helm, and a selector cannot change.
  selector:
    matchLabels:
      release: {{ .Release.Name }}
  template:
    metadata:
      labels:
        release: {{ .Release.Name }}
    spec:
      containers:
        - name: shop
          image: {{ .Values.image }}
