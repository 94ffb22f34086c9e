# Adds trtmon to an existing Deployment, with no change to its image:
#   kubectl patch deployment NAME --patch-file deploy/kubernetes/sidecar-patch.yaml
# First set the two images, and the worker container's name.
spec:
  template:
    spec:
      containers:
        - name: worker # must match your container, or the patch is refused for want of an image
          env:
            - {name: TRTMON_DIR, value: /run/trtmon}
            - {name: TRTMON_LISTEN, value: "127.0.0.1:10940"}
            # This replaces a PYTHONPATH that the image or the Deployment sets: append that one after a colon.
            - {name: PYTHONPATH, value: /run/trtmon-lib/trtmon/worker/boot}
          volumeMounts:
            - {name: trtmon, mountPath: /run/trtmon, subPath: segments}
            - {name: trtmon, mountPath: /run/trtmon-lib, subPath: lib, readOnly: true}
      initContainers:
        - name: trtmon-setup
          image: trtmon:0.1.0
          imagePullPolicy: IfNotPresent
          command:
            - python3
            - -c
            - |
              import os, shutil, trtmon
              # Setgid gives every segment the daemon's group, so the Pod needs no fsGroup, whoever the worker is.
              os.makedirs("/run/trtmon/segments", exist_ok=True)
              os.chmod("/run/trtmon/segments", 0o2777)
              shutil.copytree(trtmon.__path__[0], "/run/trtmon/lib/trtmon", dirs_exist_ok=True)
          volumeMounts:
            - {name: trtmon, mountPath: /run/trtmon}
          resources: &resources
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 192Mi}
          securityContext: &restricted
            runAsNonRoot: true
            runAsUser: 10940
            runAsGroup: 10940
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
        - name: trtmon
          image: trtmon:0.1.0
          imagePullPolicy: IfNotPresent
          restartPolicy: Always
          args: [serve]
          env:
            - {name: TRTMON_DIR, value: /run/trtmon}
            - {name: TRTMON_LISTEN, value: ":10940"}
          ports:
            - {name: trtmon, containerPort: 10940}
          # Readiness would count toward the Pod's, and a startup probe would delay the worker.
          livenessProbe:
            httpGet: {path: /-/healthy, port: 10940, scheme: HTTP}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: trtmon, mountPath: /run/trtmon, subPath: segments}
          resources: *resources
          securityContext: *restricted
      volumes:
        - name: trtmon
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
