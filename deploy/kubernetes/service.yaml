apiVersion: v1
kind: Service
metadata:
  name: alpacon-gateway
spec:
  ports:
    - name: http
      port: 80
      targetPort: http
