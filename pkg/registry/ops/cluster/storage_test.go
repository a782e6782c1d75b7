package cluster

import (
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

func TestStrategy(t *testing.T) {
	const engineStatus = `{status: {engines: [{name: job, available: true}, {name: velero}, {name: helm, available: true}],
		conditions: [{type: ControllersHealthy, status: "True", reason: Healthy, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`
	c := storetest.Open[object](t, NewREST)
	local := c.MustCreate(`{metadata: {name: local}, spec: {clusterId: here}}`, engineStatus)
	c.Want("a new one has no status", "local|here|Unknown|", c.Row(local))
	local = c.MustUpdateStatus(c.MustUpdateStatus(local, engineStatus), `{spec: {clusterId: there}}`)
	c.Want("after a status write", "local|here|True|job,helm 1", c.Row(local), local.Generation)
	local = c.MustUpdate(local, `{spec: {clusterId: there}, status: {engines: []}}`)
	c.Want("after an edit", "local|there|True|job,helm 2", c.Row(local), local.Generation)

	const invalid = `{spec: {inlineSecrets: Maybe}}`
	_, err := c.TryUpdate(local, invalid)
	c.WantInvalid(err, "spec.inlineSecrets")
	_, err = c.TryCreate(`{metadata: {name: other}}`, invalid)
	c.WantInvalid(err, "spec.inlineSecrets")
	_, err = c.TryUpdateStatus(local, `{status: {conditions: [{status: Maybe}]}}`)
	c.WantInvalid(err, "status.conditions")
}
