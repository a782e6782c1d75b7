// Package upstream notices when the Kubernetes code that some of ours replaces, or depends on in detail, has changed.
package upstream

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

const root = "../.."

// original is a declaration in a library, as it was when our code was last compared with it.
type original struct {
	// file is the import path of its package, and then the file's name.
	file string
	// name is a function, a constant, or a method as Type.Method.
	name string
	hash string
}

const (
	apiserver    = "k8s.io/apiserver/pkg/"
	apimachinery = "k8s.io/apimachinery/pkg/"
)

var copies = []struct {
	ours string
	// check says what must still hold after the originals have changed.
	check     string
	originals []original
}{
	{"pkg/apiserver/install.go", "it registers the same things, and the library still takes no TypeConverter", []original{
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.InstallAPIGroups", "075caf7e377a"},
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.installAPIResources", "056371301db3"},
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.getAPIGroupVersion", "ca85cc2e5a0c"},
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.newAPIGroupVersion", "eea6e77ead69"},
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.registerStorageReadinessCheck", "844a3b64978c"},
	}},
	{"internal/server/typeconverter", "it builds the same models, and the field manager still needs no managedFields from it", []original{
		{apiserver + "server/genericapiserver.go", "GenericAPIServer.getOpenAPIModels", "87d84a209650"},
		{apimachinery + "util/managedfields/internal/typeconverter.go", "typeConverter.ObjectToTyped", "2e104ac16d76"},
		{apimachinery + "util/managedfields/internal/fieldmanager.go", "FieldManager.Update", "a0b911f4898e"},
		{apimachinery + "util/managedfields/internal/fieldmanager.go", "FieldManager.Apply", "51bb555b81b2"},
	}},
	{"internal/server/fastjson", "it writes the same bytes, and splits them into writes as the library expects", []original{
		{apimachinery + "runtime/serializer/json/json.go", "Serializer.Encode", "50f7e2f39596"},
		{apimachinery + "runtime/serializer/json/json.go", "Serializer.doEncode", "464366c30f34"},
		{apiserver + "endpoints/handlers/responsewriters/writers.go", "deferredResponseWriter.Write", "1277306d1c29"},
	}},
	{"internal/server/listgzip", "it compresses the same lists, at the same level, with the same headers", []original{
		{apiserver + "endpoints/handlers/responsewriters/writers.go", "defaultGzipThresholdBytes", "be4d835ca99b"},
		{apiserver + "endpoints/handlers/responsewriters/writers.go", "deferredResponseWriter.unbufferedWrite", "b4045544d23c"},
		{apiserver + "endpoints/handlers/responsewriters/compression.go", "gzipContentEncodingLevel", "fd66c7049416"},
		{apiserver + "endpoints/handlers/responsewriters/compression.go", "responseContentEncodingSupported", "15b6bd2cd1d1"},
	}},
	{"internal/server/forwardedauthz", "the library tries the front proxy first, and only impersonation needs exact answers", []original{
		{apiserver + "authentication/authenticatorfactory/delegating.go", "DelegatingAuthenticatorConfig.New", "9f83d644de06"},
		{apiserver + "server/config.go", "DefaultBuildHandlerChain", "ded08f3a1d7b"},
	}},
	{"pkg/apiserver/auth.go", "hostAuthorizer honours the same options, and the library's rate limit is still fixed", []original{
		{apiserver + "server/options/authorization.go", "DelegatingAuthorizationOptions.toAuthorizer", "1774d6b45d49"},
		{apiserver + "server/options/authorization.go", "DelegatingAuthorizationOptions.getClient", "a0570929c4ab"},
	}},
	{"internal/server/screening", "it reads all that the handlers accept, and finds each error that quotes an object", []original{
		{apiserver + "endpoints/handlers/create.go", "createHandler", "dd6d35ba84ec"},
		{apiserver + "endpoints/handlers/update.go", "UpdateResource", "3c0248bd74e5"},
		{apiserver + "endpoints/handlers/patch.go", "PatchResource", "2a3e527418a2"},
		{apiserver + "endpoints/handlers/patch.go", "jsonPatcher.applyPatchToCurrentObject", "495d561c223a"},
		{apiserver + "endpoints/handlers/patch.go", "applyPatcher.applyPatchToCurrentObject", "775fafb04ff4"},
		{apiserver + "endpoints/handlers/patch.go", "applyPatchToObject", "f8796dbc3f6d"},
	}},
	{"internal/server/store/sharing.go", "the library replaces the bytes of a FieldsV1, and never writes into them", []original{
		{apimachinery + "apis/meta/v1/fieldsv1.go", "FieldsV1.Unmarshal", "41892600c694"},
		{apimachinery + "apis/meta/v1/fieldsv1_byte.go", "FieldsV1.SetRawBytes", "a6bf121deb7a"},
		{apimachinery + "apis/meta/v1/helpers.go", "FieldsV1.UnmarshalJSON", "252d71c555ef"},
		{apimachinery + "apis/meta/v1/helpers.go", "FieldsV1.UnmarshalCBOR", "5db61c32a51c"},
	}},
	{"internal/server/embeddedetcd/inprocess.go", "it builds the same storage and watch cache, but for the etcd client", []original{
		{apiserver + "storage/storagebackend/factory/etcd3.go", "newETCD3Storage", "9ffb50ecaa51"},
		{apiserver + "storage/storagebackend/factory/etcd3.go", "startCompactorOnce", "e5717622da9f"},
		{apiserver + "registry/generic/registry/storage_factory.go", "StorageWithCacher", "9af4b1320c7a"},
	}},
}

func TestOriginalsAreUnchanged(t *testing.T) {
	// Reading go.mod makes go test forget its cached result when a version moves.
	if _, err := os.ReadFile(filepath.Join(root, "go.mod")); err != nil {
		t.Fatal(err)
	}
	moduleDirs, _, err := process.Command{
		Path: "go", Dir: root, Args: []string{"list", "-m", "-f", "{{.Dir}}/pkg/", "k8s.io/apiserver", "k8s.io/apimachinery"},
	}.Output(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	apiserverDir, apimachineryDir, _ := strings.Cut(strings.TrimSpace(moduleDirs), "\n")
	onDisk := strings.NewReplacer(apiserver, apiserverDir, apimachinery, apimachineryDir)

	for _, c := range copies {
		if _, err := os.Stat(filepath.Join(root, c.ours)); err != nil {
			t.Errorf("move or remove this entry: %v", err)
		}
		for _, o := range c.originals {
			hash, err := hashDeclaration(onDisk.Replace(o.file), o.name)
			if err != nil {
				t.Errorf("%v. Find where it went, and check in %s that %s.", err, c.ours, c.check)
			} else if hash != o.hash {
				t.Errorf("%s in %s has changed. Read its diff, and check in %s that %s. Then record the hash %s.",
					o.name, o.file, c.ours, c.check, hash)
			}
		}
	}
}

// hashDeclaration hashes a declaration's code. Its comments and layout don't count.
func hashDeclaration(path, name string) (string, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
	if err != nil {
		return "", err
	}
	for node := range ast.Preorder(file) {
		if declaredName(node) != name {
			continue
		}
		var source strings.Builder
		if err := printer.Fprint(&source, positions, node); err != nil {
			return "", err
		}
		code := strings.Join(strings.Fields(source.String()), " ")
		return fmt.Sprintf("%.6x", sha256.Sum256([]byte(code))), nil
	}
	return "", fmt.Errorf("%s no longer declares %s", path, name)
}

// declaredName returns the name of a function, method, constant or variable, and "" for any other node.
func declaredName(node ast.Node) string {
	switch node := node.(type) {
	case *ast.ValueSpec:
		return node.Names[0].Name
	case *ast.FuncDecl:
		if node.Recv == nil {
			return node.Name.Name
		}
		return strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*") + "." + node.Name.Name
	}
	return ""
}
