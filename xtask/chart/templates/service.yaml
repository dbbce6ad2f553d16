apiVersion: v1
kind: Service
metadata:
  {{- include "operator.metadata" (list . nil) | nindent 2 }}
spec:
  selector:
    {{- include "operator.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
