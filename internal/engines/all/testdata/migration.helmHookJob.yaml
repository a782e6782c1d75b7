parameters:
  hookName: migrate
objects:
  - apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    metadata:
      namespace: tenant
      name: app
      labels: {app.vworkspace.io/application-instance: app}
    status:
      history: [{version: 1, status: deployed}]
  - apiVersion: v1
    kind: Secret
    metadata: {namespace: tenant, name: sh.helm.release.v1.app.v1}
    type: helm.sh/release.v1
    data:
      # JSON in two layers of base64, with one hook: the Job "migrate".
      release: ZXlKb2IyOXJjeUk2SUZ0N0ltNWhiV1VpT2lBaWJXbG5jbUYwWlNJc0lDSnJhVzVrSWpvZ0lrcHZZaUlzSUNKbGRtVnVkSE1pT2lCYkluQnlaUzExY0dkeVlXUmxJbDBzSUNKdFlXNXBabVZ6ZENJNklDSjdYQ0poY0dsV1pYSnphVzl1WENJNklGd2lZbUYwWTJndmRqRmNJaXdnWENKcmFXNWtYQ0k2SUZ3aVNtOWlYQ0lzSUZ3aWJXVjBZV1JoZEdGY0lqb2dlMXdpYm1GdFpWd2lPaUJjSW0xcFozSmhkR1ZjSW4wc0lGd2ljM0JsWTF3aU9pQjdYQ0owWlcxd2JHRjBaVndpT2lCN1hDSnpjR1ZqWENJNklIdGNJbU52Ym5SaGFXNWxjbk5jSWpvZ1czdGNJbTVoYldWY0lqb2dYQ0p0WENJc0lGd2lhVzFoWjJWY0lqb2dYQ0p0WENKOVhYMTlmWDBpZlYxOQ==
