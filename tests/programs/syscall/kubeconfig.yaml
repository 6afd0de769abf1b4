# A cluster that does not exist, so that kubernetes-mcp-server starts.
apiVersion: v1
kind: Config
clusters: [{ name: none, cluster: { server: "http://127.0.0.1:6443" } }]
contexts: [{ name: none, context: { cluster: none } }]
current-context: none
