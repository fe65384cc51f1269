# A StatefulSet never runs two pods of one name, so the store has one writer.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bulkhead-supervisor
spec:
  serviceName: bulkhead-supervisor
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: bulkhead-supervisor}
  template:
    metadata:
      # The policy of a sandbox with no network admits pods with this label.
      labels: {app.kubernetes.io/name: bulkhead-supervisor}
    spec:
      serviceAccountName: bulkhead-supervisor
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: supervisor
          image: bulkhead-supervisor
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/bulkhead/config.toml]
          env:
            - name: BULKHEAD_TOKEN
              valueFrom:
                secretKeyRef: {name: bulkhead-token, key: token}
          ports:
            - {name: api, containerPort: 7411}
          # Not its health: it must stay reachable to say that the API server is not.
          readinessProbe:
            tcpSocket: {port: api}
            periodSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/bulkhead, readOnly: true}
            - {name: state, mountPath: /var/lib/bulkhead}
            - {name: run, mountPath: /run/bulkhead}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: bulkhead-supervisor}}
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: bulkhead-supervisor
spec:
  selector: {app.kubernetes.io/name: bulkhead-supervisor}
  ports:
    - {name: api, port: 7411}
