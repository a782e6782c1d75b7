package operationschedule

import (
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store/storetest"
)

const (
	nightly = `{metadata: {namespace: team, name: nightly},
		spec: {schedule: "0 2 * * *", operation: {type: Backup, targetRef: {name: app}, parameters: {a: 1, b: 2}}}}`
	hasLapsed = `{status: {conditions: [
		{type: Ready, status: "False", reason: RequesterLapsed, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`
	renewed = `{metadata: {annotations: {ops.vworkspace.io/renew: "1"}}}`
)

func TestNewSchedule(t *testing.T) {
	c := storetest.Open[schedule](t, NewREST)
	created := c.MustCreate(nightly, hasLapsed, `{status: {requestedBy: {username: root}}}`)
	c.Want("row and requester", "nightly|0 2 * * *|Backup|app||<none>| ann", c.Row(created), created.Status.RequestedBy.Username)
	_, err := c.TryUpdate(created, `{spec: {schedule: often}}`)
	c.WantInvalid(err, "spec.schedule")
	_, err = c.TryCreate(nightly, `{metadata: {name: other}, spec: {operation: {cancel: true}}}`)
	c.WantInvalid(err, "spec.operation.cancel")
}

func TestWhoBecomesTheRequester(t *testing.T) {
	const stays, changes = "ann RequesterLapsed", "bob "
	for name, test := range map[string]struct{ before, change, want string }{
		"an edit":                  {change: `{spec: {timeZone: UTC}}`, want: changes},
		"a renewal":                {change: renewed, want: changes},
		"the same renewal":         {before: renewed, change: `{metadata: {labels: {a: b}}}`, want: stays},
		"a renewal that is undone": {before: renewed, change: `{metadata: {annotations: null}}`, want: stays},
		"suspending":               {change: `{spec: {suspend: true}}`, want: stays},
		"a forged status":          {change: `{status: {requestedBy: {username: root}}}`, want: stays},
	} {
		t.Run(name, func(t *testing.T) {
			c := storetest.Open[schedule](t, NewREST)
			s := c.MustUpdateStatus(c.MustCreate(nightly, test.before), hasLapsed)
			c.Caller = &user.DefaultInfo{Name: "bob"}
			s.Spec.Operation.Parameters.Raw = []byte(`{"b": 2, "a": 1}`)
			s = c.MustUpdate(s, test.change)
			c.Want("requester and reason", test.want, s.Status.RequestedBy.Username, ready(s).Reason)
		})
	}
}

func TestCredentialIsStoredButNotShown(t *testing.T) {
	c := storetest.Open[schedule](t, NewREST)
	c.Caller = &user.DefaultInfo{Name: "ann", Extra: map[string][]string{"iam.gke.io/user-assertion": {"opaque"}}}
	s := c.MustUpdate(c.MustUpdateStatus(c.MustCreate(nightly), `{status: {observedGeneration: 1}}`), `{spec: {suspend: true}}`)
	stored, err := c.Live(t.Context(), "team", "nightly")
	c.Must(err)
	c.Want("shown and stored", "map[] map[iam.gke.io/user-assertion:[opaque]]", s.Status.RequestedBy.Extra,
		stored.(schedule).Status.RequestedBy.Extra)
}
