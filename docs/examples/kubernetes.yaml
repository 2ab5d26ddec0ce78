# A pod that logs in to Vault with its service account. It passes PodSecurity "restricted".
apiVersion: v1
kind: ConfigMap
metadata:
  name: web-leasefs
data:
  web.hcl: |
    task "web" {
      vault {
        auth "kubernetes" { role = "web" }
      }
      secret "app" {
        path = "kv/web"
        env  = { API_KEY = "key" }
      }
    }
---
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  runtimeClassName: leasefs
  containers:
    - name: web
      image: web:1
      env:
        - name: LEASEFS_SPEC
          value: /etc/leasefs/web.hcl
      volumeMounts:
        - name: leasefs
          mountPath: /etc/leasefs
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
  volumes:
    - name: leasefs
      configMap:
        name: web-leasefs
