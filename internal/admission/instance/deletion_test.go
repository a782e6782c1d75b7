package instance

import (
	"context"
	"errors"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	protected    = `{spec: {deletionProtection: true}}`
	beingDeleted = `{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}`
)

func TestDeletionProtection(t *testing.T) {
	world := admissiontest.NewWorld(nil)
	send := func(write admissiontest.Write) string {
		return write.Send(t.Context(), DeletionProtection(world.Reader()))
	}
	const refused = "403 DeletionProtected spec.deletionProtection|kubectl -n team patch applicationinstance app"
	admissiontest.Want(t, send(admissiontest.Write{Old: parse(t)}), "admitted")
	admissiontest.Want(t, send(admissiontest.Write{Old: parse(t, protected)}), refused)
	admissiontest.Want(t, send(admissiontest.Write{Old: parse(t, protected), DryRun: true}), refused)
	admissiontest.Want(t, send(admissiontest.Write{Old: parse(t, protected, beingDeleted)}), "admitted")

	// The cache has yet to see that the namespace is being deleted.
	world.FreezeCache()
	world.StoredNamespace().DeletionTimestamp = new(metav1.Now())
	admissiontest.Want(t, send(admissiontest.Write{Old: parse(t, protected)}), "admitted")
}

func hostWithClaims(t *testing.T) *fake.ClientBuilder {
	t.Helper()
	const inRelease = "meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: team"
	builder := fake.NewClientBuilder().WithScheme(scheme.New())
	for name, annotations := range map[string]string{
		"data":      inRelease + ", helm.sh/resource-policy: keep, apps.vworkspace.io/claim-of: app, apps.vworkspace.io/on-uninstall: Deleted",
		"dropped":   inRelease + ", apps.vworkspace.io/claim-of: app, apps.vworkspace.io/on-uninstall: Kept",
		"neighbour": "apps.vworkspace.io/claim-of: other, apps.vworkspace.io/on-uninstall: Deleted",
		"new":       inRelease,
		"new-kept":  inRelease + ", helm.sh/resource-policy: keep",
		"elsewhere": "meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: other",
		"by-hand":   "",
	} {
		builder.WithObjects(admissiontest.Parse[corev1.PersistentVolumeClaim](t,
			"{metadata: {namespace: team, name: "+name+", annotations: {"+annotations+"}}}"))
	}
	return builder
}

func TestWarnOfDataLoss(t *testing.T) {
	const warned = "warned|deleting ApplicationInstance app also deletes claims data, new, and their data|KeepData"
	for name, c := range map[string]struct {
		instance, releaseOf, want string
		ungated                   bool
	}{
		"Delete":           {releaseOf: "app", want: warned},
		"without a backup": {releaseOf: "app", want: "warned|it has no restore point"},
		"with a backup": {
			instance:  `{status: {lastRestorePoint: {name: nightly-1a, takenAt: "2026-01-01T02:00:00Z"}}}`,
			releaseOf: "app", want: "warned|newest restore point|nightly-1a of 2026-01-01T02:00:00Z",
		},
		"no HelmRelease yet":    {want: warned},
		"KeepData":              {instance: `{spec: {deletionPolicy: KeepData}}`, releaseOf: "app", want: "admitted"},
		"Orphan":                {instance: `{spec: {deletionPolicy: Orphan}}`, releaseOf: "app", want: "admitted"},
		"a placeholder":         {instance: `{spec: {mode: placeholder}}`, want: "admitted"},
		"no claims":             {instance: `{spec: {release: {name: stateless}}}`, want: "admitted"},
		"another's HelmRelease": {releaseOf: "rival", want: "admitted"},
		"blocked":               {instance: `{status: {conditions: [{type: Blocked, status: "True"}]}}`, want: "admitted"},
		"outside the gate":      {releaseOf: "app", ungated: true, want: "admitted"},
	} {
		t.Run(name, func(t *testing.T) {
			world, host := admissiontest.NewWorld(nil), hostWithClaims(t)
			if c.ungated {
				world.StoredNamespace().Labels = nil
			}
			if c.releaseOf != "" {
				labels := map[string]string{appsv1alpha1.InstanceLabel: c.releaseOf}
				host.WithObjects(&helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app", Labels: labels}})
			}
			write := admissiontest.Write{Old: parse(t, c.instance)}
			admissiontest.Want(t, write.Send(t.Context(), WarnOfDataLoss(world.Reader(), host.Build())), c.want)
		})
	}
}

func TestUnreadableClaimsHoldUpNoDeletion(t *testing.T) {
	host := hostWithClaims(t).WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errors.New("no\nanswer")
		},
	}).Build()
	got := admissiontest.Write{Old: parse(t)}.Send(t.Context(), WarnOfDataLoss(admissiontest.NewWorld(nil).Reader(), host))
	admissiontest.Want(t, got, "warned|can't tell which claims|no answer|KeepData")
}

func TestWarnOfLateEffects(t *testing.T) {
	const (
		stopped = `{spec: {stopped: true}}`
		keep    = `{spec: {deletionPolicy: KeepData}}`
		held    = `{status: {conditions: [{type: Suspended, status: "True", reason: OperationInProgress}]}}`
	)
	for _, c := range []struct{ before, change, want string }{
		{"", protected, "admitted"},
		{"", stopped, "admitted"},
		{held, keep, "admitted"},
		{held, stopped, "warned|an Operation holds"},
		{stopped, protected, "admitted"},
		{stopped, `{spec: {chart: {version: 2.0.0}}}`, "warned|only when the instance is started"},
		{stopped, `{spec: {stopped: false, chart: {version: 2.0.0}}}`, "admitted"},
		{beingDeleted, protected, "warned|doesn't stop that"},
		{beingDeleted, keep, "warned|won't keep its claims"},
	} {
		write := admissiontest.Write{Object: parse(t, c.before, c.change), Old: parse(t, c.before)}
		admissiontest.Want(t, write.Send(t.Context(), WarnOfLateEffects()), c.want)
	}
}
