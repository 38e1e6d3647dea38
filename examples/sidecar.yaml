# sender-svc beside an agent. It sees the agent's checkout, so a bare gRPC client gets the
# directory, machine and branch stamped for it. See docs/kubernetes.md.
#
# Expects a release named `xfer` in the same namespace, a Secret `xfer-agent` whose `token`
# covers the name `builder`, and Kubernetes 1.29 or later.
apiVersion: v1
kind: Pod
metadata:
  name: builder
spec:
  automountServiceAccountToken: false
  # Service links would set XFER_* variables, which the programs read as flags.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    # One user for both containers: only its owner can open the socket.
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    - name: sender
      # Makes it a sidecar, which starts before the agent and stops after it.
      restartPolicy: Always
      image: xfer:0.2.0
      command: [sender-svc]
      args:
        - --listen=unix:/run/xfer/sender.sock
        - --workdir=/workspace
        - --receiver=https://xfer-receiver:7422
        - --ca-file=/etc/xfer/tls/ca.crt
        - --ops-listen=0.0.0.0:7431
        - --log-format=json
        # One agent needs few, and each one adds to the memory that the sidecar may use.
        - --max-connections=64
      startupProbe:
        httpGet: {path: /readyz, port: 7431}
        periodSeconds: 1
        failureThreshold: 30
      livenessProbe:
        httpGet: {path: /healthz, port: 7431}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        # At the same path as in the agent's container, since the stamp names it.
        - {name: workspace, mountPath: /workspace, readOnly: true}
        - {name: socket, mountPath: /run/xfer}
        - {name: ca, mountPath: /etc/xfer/tls, readOnly: true}
  containers:
    # Put your agent's image and command here. This one prints the mail it gets.
    - name: agent
      image: xfer:0.2.0
      command: [xfer, listen]
      workingDir: /workspace
      env:
        - {name: XFER_NAME, value: builder}
        - {name: XFER_HOME, value: /var/lib/xfer}
        - {name: XFER_SENDER, value: "unix:/run/xfer/sender.sock"}
        - {name: XFER_RECEIVER, value: "https://xfer-receiver:7422"}
        - {name: XFER_CA_FILE, value: /etc/xfer/tls/ca.crt}
        - name: XFER_TOKEN
          valueFrom:
            secretKeyRef: {name: xfer-agent, key: token}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: workspace, mountPath: /workspace}
        - {name: socket, mountPath: /run/xfer}
        - {name: home, mountPath: /var/lib/xfer}
        - {name: tmp, mountPath: /tmp}
        - {name: ca, mountPath: /etc/xfer/tls, readOnly: true}
  volumes:
    - {name: workspace, emptyDir: {}}
    - {name: socket, emptyDir: {}}
    - {name: home, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    - name: ca
      secret:
        secretName: xfer-tls
        # The CA only: the services' key stays out of the agent's pod.
        items:
          - {key: ca.crt, path: ca.crt}
