apiVersion: apps/v1
kind: Deployment
metadata:
  name: alpacon-gateway
spec:
  # The autoscaler owns the number of replicas, two at least.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40  # 5 s to leave the endpoints, up to 25 s to drain
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: alpacon-gateway
      containers:
        - name: gateway
          image: alpacon-gateway
          ports:
            - name: http
              containerPort: 8237
            - name: metrics  # the Service leaves it out
              containerPort: 9464
          envFrom:
            - configMapRef:
                name: alpacon-gateway
          env:
            - name: ALPACON_MCP_METRICS_HOST
              value: 0.0.0.0
            - name: ALPACON_MCP_METRICS_PORT
              value: "9464"
            - name: ALPACON_MCP_JOURNAL  # a postgresql:// URL
              valueFrom:
                secretKeyRef:
                  name: alpacon-gateway
                  key: journal
            - name: AUTH0_CLIENT_SECRET
              valueFrom:
                secretKeyRef:
                  name: alpacon-gateway
                  key: auth0-client-secret
            - name: ALPACON_MCP_GRANT_SECRET
              valueFrom:
                secretKeyRef:
                  name: alpacon-gateway
                  key: grant-secret
            - name: ALPACON_MCP_GRANT_SECRET_PREVIOUS
              valueFrom:
                secretKeyRef:
                  name: alpacon-gateway
                  key: grant-secret-previous
                  optional: true
          resources:
            requests:
              cpu: 500m  # one process uses one core, so scale out before it is full
              memory: 256Mi
            limits:
              memory: 2Gi  # large texts share 224 MiB, and working on them takes a few times that
          startupProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet:
              path: /ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 15
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: ["sleep", "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
