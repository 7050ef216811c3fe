# One Beehive host in each pod. Set the images, OWNER and RELAY; docs/containers.md has the steps.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: beehive
spec:
  replicas: 1
  # No such Service is needed. Prometheus finds the pods by their port `metrics`.
  serviceName: beehive
  # Hosts know nothing of each other.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: beehive
  template:
    metadata:
      labels:
        app.kubernetes.io/name: beehive
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Running turns get the setting `drain` to end, which is 600 s unless you change it.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each mount opens every file to the group, and Beehive refuses such secrets.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # Sets an empty volume up, under the pod's name. Its log always has the pairing command.
        - name: init
          image: &image beehive:0.1.0
          command:
            - sh
            - -c
            - |
              set -e
              beehive host pairing 2>/dev/null || beehive init --secrets file --owner "$OWNER" --relay "$RELAY"
              # The kubelet's probes come to the pod's address, not to its loopback.
              beehive metrics enable --listen 0.0.0.0:9743
          env:
            - name: OWNER
              value: YOUR-NPUB
            - name: RELAY
              value: wss://buzz.example
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts: &mounts
            - name: data
              mountPath: /data
            - name: credentials
              mountPath: /run/credentials
              readOnly: true
            - name: tmp
              mountPath: /tmp
      containers:
        - name: host
          image: *image
          securityContext: *confined
          volumeMounts: *mounts
          ports:
            - name: metrics
              containerPort: 9743
          resources:
            requests:
              cpu: 250m
              memory: 1Gi
            limits:
              memory: 4Gi
          # A start reads the whole database.
          startupProbe:
            httpGet: &health
              path: /healthz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 60
          # It passes while the relay is down, which no restart would mend.
          livenessProbe:
            httpGet: *health
            periodSeconds: 30
            timeoutSeconds: 10
      volumes:
        - name: credentials
          secret:
            secretName: beehive
            # Beehive refuses a key that everyone can read.
            defaultMode: 0440
            # Named, so that a Secret without it stops the pod before an unencrypted store is made.
            items:
              - key: beehive-secrets
                path: beehive-secrets
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
