apiVersion: {{.Ops}}
kind: Cluster
metadata: {name: bench}
spec:
  chartSources: {allowed: ["oci://registry.example.com/charts"]}
---
apiVersion: {{.Apps}}
kind: CatalogEntry
metadata: {name: nextcloud}
spec:
  versions: {allowed: [">=6.0.0"], forbidden: ["6.5.0"]}
  integrations:
    ingress:
      values: {ingress: {enabled: true}, nextcloud: {host: "${host}"}}
