# Once for each cluster: kubectl apply -f runtimeclass.yaml
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: leasefs
handler: leasefs
