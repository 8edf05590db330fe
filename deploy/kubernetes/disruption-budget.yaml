apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: alpacon-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: alpacon-gateway
