# What the operator makes for an instance. It copies the values, wherever they come from.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: $NAME-source
  namespace: team
  labels: {app.vworkspace.io/application-instance: $NAME, app.vworkspace.io/managed-by: control-plane}
spec: {interval: 1m0s, url: "$REPOSITORY"}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: $NAME
  namespace: team
  labels: {app.vworkspace.io/application-instance: $NAME, app.vworkspace.io/managed-by: control-plane}
  ownerReferences:
    - {apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, name: $NAME, uid: "$UID", controller: true, blockOwnerDeletion: true}
spec:
  interval: 5m0s
  chart: {spec: {chart: sample, version: 1.0.0, sourceRef: {kind: HelmRepository, name: $NAME-source}}}
  values: $VALUES
