# A pool of workers under one name. Each task goes to one of them, and to another if that one is
# lost, so a job must be safe to run twice. See docs/kubernetes.md.
#
# Expects a release named `xfer` in the same namespace, and a Secret `xfer-workers` whose `token`
# covers the name `workers`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: workers
spec:
  replicas: 3
  selector:
    matchLabels: {app: workers}
  template:
    metadata:
      labels: {app: workers}
    spec:
      automountServiceAccountToken: false
      # Service links would set XFER_* variables, which the programs read as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          # Yours, with `sh`, your tools and the `xfer` command.
          image: worker:1
          command: [xfer, listen, --shared, --reply, --exec]
          # Put your job here. What it prints is the answer; this one counts the document's words.
          #
          # For a coding agent, have an init container clone your repository into /workspace, give
          # the agent its key, more memory and a HOME that it can write to, and use one of these
          # pairs instead. The sender then gets the edits back. See docs/handlers.md.
          #   command: [xfer, listen, --shared, --worktree, --reply, --exec]
          #   args: ['claude -p --permission-mode acceptEdits']
          #
          #   command: [xfer, listen, --shared, --worktree, --reply, --exec]
          #   args: ['codex exec --sandbox workspace-write']
          args: ['echo "$HOSTNAME counted `wc -w < "$XFER_DOC"` words"']
          workingDir: /workspace
          env:
            - {name: XFER_NAME, value: workers}
            - {name: XFER_HOME, value: /var/lib/xfer}
            - {name: XFER_SENDER, value: "https://xfer-sender:7421"}
            - {name: XFER_RECEIVER, value: "https://xfer-receiver:7422"}
            - {name: XFER_CA_FILE, value: /etc/xfer/tls/ca.crt}
            - name: XFER_TOKEN
              valueFrom:
                secretKeyRef: {name: xfer-workers, key: token}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: home, mountPath: /var/lib/xfer}
            - {name: tmp, mountPath: /tmp}
            - {name: ca, mountPath: /etc/xfer/tls, readOnly: true}
      volumes:
        - {name: workspace, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: ca
          secret:
            secretName: xfer-tls
            # The CA only: the services' key stays out of the workers' pods.
            items:
              - {key: ca.crt, path: ca.crt}
