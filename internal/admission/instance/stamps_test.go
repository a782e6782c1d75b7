package instance

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/admissiontest"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/scheme"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// ledger is one stored instance, and the writes to it that pass through Stamps.
type ledger struct {
	*admissiontest.World
	t      *testing.T
	host   client.Client
	stored object
	writes int
}

func newLedger(t *testing.T) *ledger {
	return &ledger{World: admissiontest.NewWorld(nil), t: t, host: fake.NewClientBuilder().WithScheme(scheme.New()).Build()}
}

// deployed returns a ledger whose instance ann has created, and whose first revision runs.
func deployed(t *testing.T, documents ...string) *ledger {
	t.Helper()
	return newLedger(t).create(documents...).deploy()
}

func (l *ledger) create(documents ...string) *ledger {
	l.t.Helper()
	created := parse(l.t, append([]string{`{metadata: {uid: app-uid}, spec: {values: {source: inline, inline: {a: 1, b: 2}}}}`}, documents...)...)
	return l.send("ann", "", created)
}

func (l *ledger) deploy() *ledger {
	l.t.Helper()
	return l.report("controller", func(status *appsv1alpha1.ApplicationInstanceStatus) {
		status.DeployedVersion, status.HelmReleaseRef = l.stored.Spec.Chart.Version, &appsv1alpha1.HelmReleaseReference{Name: "app"}
		status.Revisions[len(status.Revisions)-1].Outcome = appsv1alpha1.RevisionDeployed
	})
}

func (l *ledger) edit(caller string, documents ...string) *ledger {
	l.t.Helper()
	changed := l.stored.DeepCopy()
	for _, document := range documents {
		l.must(yaml.UnmarshalStrict([]byte(document), changed))
	}
	return l.send(caller, "", changed)
}

func (l *ledger) report(caller string, change func(*appsv1alpha1.ApplicationInstanceStatus)) *ledger {
	l.t.Helper()
	changed := l.stored.DeepCopy()
	change(&changed.Status)
	return l.send(caller, "status", changed)
}

// send has everyone claim the controller's field manager, which must give no user anything.
func (l *ledger) send(caller, subresource string, changed object) *ledger {
	l.t.Helper()
	write := admissiontest.Write{Object: changed}
	if l.stored != nil {
		write.Old = l.stored
	}
	before, a := l.stored.DeepCopy(), write.Attributes()
	attributes := admission.NewAttributesRecord(changed, a.GetOldObject(), a.GetKind(), "team", "app", a.GetResource(), subresource,
		a.GetOperation(), &metav1.UpdateOptions{FieldManager: appsv1alpha1.ManagedByOperator}, false, &user.DefaultInfo{Name: caller})
	plugin := Stamps(l.Reader(), l.Checker(), l.host, clocktesting.NewFakePassiveClock(time.Unix(1000, 0)))
	l.must(admission.NewChainHandler(plugin).Admit(l.t.Context(), attributes, nil))
	if before.String() != l.stored.String() {
		l.t.Error("the stored object, which is the cache's, has been changed")
	}
	l.writes++
	changed.ResourceVersion, l.stored = strconv.Itoa(l.writes), changed
	return l
}

func (l *ledger) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// want compares the revisions, each as number:version:by:outcome, and after them the hold.
func (l *ledger) want(want string) *ledger {
	l.t.Helper()
	var words []string
	for _, r := range l.stored.Status.Revisions {
		words = append(words, fmt.Sprintf("%d:%s:%s:%s", r.Number, r.Version, r.By, r.Outcome))
	}
	if held := l.stored.Status.HeldEdit; held != nil {
		words = append(words, fmt.Sprintf("| %d %s for %s over %s", held.Revision, held.Phase, held.RequestedBy.Username, held.Released.Chart.Version))
		if held.Policy.BackupFirst {
			words = append(words, "with backup", string(held.Policy.OnFailure))
		}
	}
	if got := strings.TrimSpace(strings.Join(words, " ")); got != want {
		l.t.Errorf("\n got %s\nwant %s", got, want)
	}
	return l
}

func (l *ledger) wantValues(defaults, enforced string) {
	l.t.Helper()
	got := [2]string{}
	if values := defaultsOf(l.stored); values != nil {
		got[0] = string(values.Raw)
	}
	if values := policy.InputsOf(l.stored).Enforced; values != nil {
		got[1] = string(values.Raw)
	}
	if got != [2]string{defaults, enforced} {
		l.t.Errorf("the catalog's values are %q, want %q and %q", got, defaults, enforced)
	}
}

func (l *ledger) addEntry(values string) *appsv1alpha1.CatalogEntry {
	entry := admissiontest.Parse[appsv1alpha1.CatalogEntry](l.t,
		`{metadata: {name: app}, spec: {chart: {url: "https://charts.example", name: app}, values: `+values+`}}`)
	l.Add(entry)
	return entry
}

// run adds a running Upgrade of bob's.
func (l *ledger) run(documents ...string) {
	const upgrade = `{metadata: {namespace: team, name: up}, spec: {type: Upgrade},
		status: {phase: Running, requestedBy: {username: bob}, admitted: {targetUID: app-uid}}}`
	op := admissiontest.Parse[opsv1alpha1.Operation](l.t, append([]string{upgrade}, documents...)...)
	l.Add(op)
}

func (l *ledger) addRelease(annotations map[string]string, history ...string) {
	release := &helmv2.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "app", Annotations: annotations}}
	for _, status := range history {
		release.Status.History = append(release.Status.History, &helmv2.Snapshot{Status: status})
	}
	l.must(l.host.Create(l.t.Context(), release))
}

func version(v string) string {
	return `{spec: {chart: {version: ` + v + `}}}`
}

const (
	first  = "1:1.0.0:ann:Deployed"
	forged = `{status: {revisions: [{number: 7, version: 9.0.0, by: root, outcome: Deployed}], catalogValues: {defaults: {x: 1}, enforced: {x: 1}},
		heldEdit: {revision: 7, released: {chart: {version: 9.0.0}}}}}`
)

func TestEachChangeOfInputsIsARevision(t *testing.T) {
	for name, change := range map[string]string{
		"values":       `{spec: {values: {inline: {a: 2}}}}`,
		"a source":     `{spec: {values: {source: secretRef, inline: null, secretRef: {name: values, key: k}}}}`,
		"secretValues": `{spec: {secretValues: [{name: db, key: k}]}}`,
		"integrations": `{spec: {integrations: {certManager: {enabled: true}}}}`,
		"the address":  `{spec: {chart: {url: "https://mirror.example"}}}`,
		"catalogId":    `{spec: {appRef: {catalogId: other}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			l := deployed(t).edit("bob", change).want(first + " 2:1.0.0:bob:Pending")
			if revisions := l.stored.Status.Revisions; revisions[0].Digest == revisions[1].Digest {
				t.Error("two revisions have one digest")
			}
			deployed(t, guarded).edit("bob", change).want(first + " 2:1.0.0:bob:Pending | 2 Pending for bob over 1.0.0")
		})
	}
}

func TestOtherWritesAreNoRevisionAndAskNothing(t *testing.T) {
	l := deployed(t, guarded)
	l.Asked = nil
	reordered := l.stored.DeepCopy()
	reordered.Spec.Values.Inline.Raw = []byte(`{"b": 2, "a": 1}`)
	l.send("bob", "", reordered).edit("bob", `{spec: {suspend: true, deletionPolicy: Orphan, release: {timeout: 9m}}}`).want(first)
	if len(l.Asked) > 0 {
		t.Errorf("the authorizer was asked %q", l.Asked)
	}
}

func TestTheLastTenRevisionsAreListed(t *testing.T) {
	l := deployed(t)
	for i := range 11 {
		l.edit("bob", version(fmt.Sprintf("1.0.%d", i+1)))
	}
	if listed := l.stored.Status.Revisions; len(listed) != 10 || listed[0].Number != 3 || listed[9].Number != 12 {
		t.Errorf("revisions = %+v", listed)
	}
}

func TestAnInstanceFromBeforeRevisionsGetsOneForItsFormerSpec(t *testing.T) {
	l := newLedger(t)
	l.addEntry(`{defaults: {d: 1}, enforced: {e: 1}}`)
	l.stored = parse(t, `{status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}}`)
	digest := policy.InputsDigest(policy.InputsOf(l.stored))
	l.edit("bob", `{spec: {suspend: true}}`).want("").wantValues("", "")
	l.edit("bob", version("2.0.0")).want("1:1.0.0::Deployed 2:2.0.0:bob:Pending").wantValues("", `{"e":1}`)
	if got := l.stored.Status.Revisions[0].Digest; got != digest {
		t.Errorf("the first revision has digest %s, want %s", got, digest)
	}
}

func TestDefaultsAreFixedAndEnforcedValuesComeWithAChange(t *testing.T) {
	l := newLedger(t)
	entry := l.addEntry(`{defaults: {d: 1}, enforced: {e: 1}}`)
	l.create().deploy().wantValues(`{"d":1}`, `{"e":1}`)
	entry.Spec.Values.Defaults.Raw, entry.Spec.Values.Enforced.Raw = []byte(`{"d":2}`), []byte(`{"e":2}`)
	l.edit("bob", `{spec: {suspend: true}}`).wantValues(`{"d":1}`, `{"e":1}`)
	l.edit("bob", version("2.0.0")).wantValues(`{"d":1}`, `{"e":2}`)

	// A rollback states the former ones, and a change of nothing else is a revision too.
	l.run()
	l.edit("controller", version("1.0.0"), `{status: {catalogValues: {defaults: {d: 9}, enforced: {e: 1}}}}`).wantValues(`{"d":1}`, `{"e":1}`)
	l.edit("controller", `{status: {catalogValues: {enforced: {e: 2}}}}`).wantValues(`{"d":1}`, `{"e":2}`)
	l.want(first + " 2:2.0.0:bob:Pending 3:1.0.0:bob:Pending 4:1.0.0:bob:Pending")
}

func TestOnlyTheControllerChangesDefaultsAndOnlyBeforeTheFirstRelease(t *testing.T) {
	l := newLedger(t)
	l.addEntry(`{defaults: {d: 1}, enforced: {e: 1}}`)
	drop := func(status *appsv1alpha1.ApplicationInstanceStatus) {
		status.CatalogValues = &appsv1alpha1.CatalogValues{}
	}
	l.create().report("bob", drop).wantValues(`{"d":1}`, `{"e":1}`)
	installed := *l
	installed.deploy().report("controller", drop).wantValues(`{"d":1}`, `{"e":1}`)
	l.report("controller", drop).wantValues("", `{"e":1}`)
}

func TestNoClientForgesOrDropsAStamp(t *testing.T) {
	newLedger(t).create(forged).want("1:1.0.0:ann:Pending").wantValues("", "")
	newLedger(t).create(`{spec: {mode: placeholder}}`, forged).want("")
	deployed(t).edit("bob", forged).want(first).wantValues("", "")

	const held = first + " 2:2.0.0:bob:Pending | 2 Pending for bob over 1.0.0"
	for _, caller := range []string{"bob", "controller"} {
		l := deployed(t, guarded).edit("bob", version("2.0.0"))
		l.edit(caller, forged).want(held).edit(caller, `{status: {revisions: null, heldEdit: null}}`).want(held)
		l.report(caller, func(status *appsv1alpha1.ApplicationInstanceStatus) { status.Revisions, status.HeldEdit = nil, nil }).want(held)
		l.report(caller, func(status *appsv1alpha1.ApplicationInstanceStatus) {
			status.Revisions[0].Outcome, status.Revisions[1].By = appsv1alpha1.RevisionFailed, "root"
			status.HeldEdit.RequestedBy.Username, status.HeldEdit.Released.Chart.Version = "root", "2.0.0"
		}).want(held)
	}
	l := deployed(t, guarded).edit("bob", version("2.0.0"))
	l.run()
	l.report("bob", release("2.0.0")).report("bob", fail).want(held)
}
