package api

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy/fleet"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/harness"
)

const (
	seedFile = "testdata/seed.yaml"
	// recordVariable names a new folder of storesDir.
	recordVariable = "RECORD_STORE"
)

// TestSeedFillsAStore writes the seed through the API, as users and the controller would. Under make record-store, it keeps the result.
func TestSeedFillsAStore(t *testing.T) {
	t.Parallel()
	dataDir := t.TempDir()
	var served []byte
	// The server stops as this part ends.
	filled := t.Run("server", func(t *testing.T) {
		n := inStoredNamespace(t)
		address := secondServer(t, dataDir)
		// A ServiceAccount has a UID and extra attributes to record.
		n.CreateForTest(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: n.namespace, Name: "requester"}})
		requester := n.ServiceAccount(t, n.namespace, "requester")
		n.Bind(t, "", requester.Name, "cluster-admin")
		approver := at(address, n.Config)

		seed, err := os.ReadFile(seedFile)
		harness.Must(t, err)
		objects := n.objectsOf(string(seed))
		for _, object := range objects {
			body, path := manifest(t, n.Client, object), n.pathOf(object)
			call{method: http.MethodPost, path: path + "?fieldValidation=Strict", contentType: yamlType, body: body}.want(t, at(address, requester.Config), 201)
			if status, set := object.Object["status"]; set {
				patch, err := json.Marshal(status)
				harness.Must(t, err)
				call{method: http.MethodPatch, path: path + "/" + object.GetName() + "/status?fieldValidation=Strict", contentType: mergeType, body: `{"status":` + string(patch) + `}`}.want(t, approver, 200)
			}
		}
		guarded := collection(instances, n.namespace) + "/guarded"
		const edit = `{"spec":{"chart":{"version":"1.2.0"}}}`
		const failure = `{"status":{"heldEdit":{"phase":"Failed","operation":"guarded-edit","message":"It has failed."}}}`
		call{method: http.MethodPatch, path: guarded, contentType: mergeType, body: edit}.want(t, at(address, requester.Config), 200)
		call{method: http.MethodPatch, path: guarded + "/status", contentType: mergeType, body: failure}.want(t, approver, 200)
		ops := collection(operations, n.namespace)
		call{method: http.MethodPatch, path: ops + "/backup", contentType: mergeType, body: `{"spec":{"approvals":{"claim":"` + n.claim("backup", "boss") + `"}}}`}.want(t, approver, 200)
		call{method: http.MethodPatch, path: ops + "/upgrade", contentType: mergeType, body: approve}.want(t, approver, 200)
		call{method: http.MethodDelete, path: ops + "/upgrade"}.want(t, approver, 200)
		createFleetBackup(t, n, approver)

		got := servedObjects(t, approver)
		wantEqual(t, "objects", len(got), len(objects)+1)
		served, err = json.MarshalIndent(got, "", " ")
		harness.Must(t, err)
	})
	if name := os.Getenv(recordVariable); name != "" && filled {
		folder := filepath.Join(storesDir, name)
		// A store that exists is never written again.
		harness.Must(t, os.Mkdir(folder, 0o755))
		harness.Must(t, os.WriteFile(filepath.Join(folder, expectedFile), append(served, '\n'), 0o644))
		harness.Must(t, os.WriteFile(filepath.Join(folder, dataFile), pack(t, dataDir), 0o644))
	}
}

// createFleetBackup approves the seed's nightly FleetOperation, and creates an Operation of it.
// Its name follows from UIDs, so the seed can't.
func createFleetBackup(t *testing.T, n *tenant, config *rest.Config) {
	t.Helper()
	var source opsv1alpha1.FleetOperation
	var target appsv1alpha1.ApplicationInstance
	approved := call{method: http.MethodPatch, path: collection(fleetOperations, "") + "/nightly", contentType: mergeType, body: approve}
	read := call{method: http.MethodGet, path: collection(instances, n.namespace) + "/blog"}
	harness.Must(t, json.Unmarshal([]byte(approved.want(t, config, 200).body), &source))
	harness.Must(t, json.Unmarshal([]byte(read.want(t, config, 200).body), &target))
	body := manifest(t, n.Client, fleet.OperationFor(&source, &target, opsv1alpha1.FleetStageRest))
	call{method: http.MethodPost, path: collection(operations, n.namespace), contentType: yamlType, body: body}.want(t, config, 201)
}

// pack compresses twice, since once leaves 64 KB of the zeros that etcd reserves for its log.
func pack(t *testing.T, dir string) []byte {
	t.Helper()
	var packed bytes.Buffer
	outer := gzip.NewWriter(&packed)
	inner := zip.NewWriter(outer)
	harness.Must(t, errors.Join(inner.AddFS(os.DirFS(dir)), inner.Close(), outer.Close()))
	return packed.Bytes()
}
