# A shell beside SQLite's volume, for copying a backup in or out: xfer's own image has none.
# Expects a release named `xfer` in the same namespace. See docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: xfer-volume
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  # The volume attaches to one node at a time, so go where the receiver is, if there is one.
  affinity:
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                app.kubernetes.io/instance: xfer
                app.kubernetes.io/component: receiver
  # The receiver's user, who alone can read the store.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: shell
      image: busybox:1
      command: [sleep, 1d]
      workingDir: /data
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: xfer-data}
