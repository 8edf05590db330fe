# A base. Your overlay sets the image and the settings, and adds the ingress and the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: alpacon-gateway
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
images:
  # A bare name would be pulled from a public registry, where it is not ours.
  - name: alpacon-gateway
    newName: registry.example.com/alpacon-gateway
    newTag: 0.2.0
configMapGenerator:
  # Empty on purpose: a pod stops, naming each one, until the overlay sets them.
  - name: alpacon-gateway
    literals:
      - ALPACON_MCP_RESOURCE_URL=
      - AUTH0_DOMAIN=
      - AUTH0_CLIENT_ID=
