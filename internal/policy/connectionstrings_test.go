package policy

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var rejecting = Instances{Cluster: &opsv1alpha1.Cluster{Spec: opsv1alpha1.ClusterSpec{InlineSecrets: opsv1alpha1.InlineSecretsReject}}}

func withValue(t *testing.T, key, value string) *appsv1alpha1.ApplicationInstance {
	t.Helper()
	raw, err := json.Marshal(map[string]string{key: value})
	if err != nil {
		t.Fatal(err)
	}
	values := &appsv1alpha1.ValuesSpec{Inline: &runtime.RawExtension{Raw: raw}}
	return &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{Values: values}}
}

func TestCredentialsInsideTextAreRefused(t *testing.T) {
	for _, text := range []string{
		"user:password@host",
		"user:hunter2@db.example.com",
		"app:hunter2@10.0.0.5:5432/app",
		"app:hunter2@tcp(db:3306)/app?parseTime=true",
		"app:hun@ter2@db:3306",
		"postgres://app:hunter2@db:5432/app",
		"postgres://app:hunter2@$(DB_HOST)/app",
		"postgres://${USER}:hunter2@db",
		"postgres://app:hun/ter2@db",
		"postgres://app:12345@db",
		"postgres://app:hun$ter@db",
		"postgres://app:hunter2@[::1]:5432",
		"redis://:hunter2@cache:6379/0",
		"mongodb+srv://app:hunter%402@a.example,b.example/app",
		"smtps://ann@example.com:hunter2@mail.example.com",
		"--proxy=http://ann:hunter2@proxy:3128",
		"[db]\nurl = \"mysql://app:hunter2@db/app\"\n",
		"https://0123456789abcdef0123456789abcdef@errors.example/7",
		"jdbc:postgresql://db/app?user=app&password=hunter2",
		"jdbc:sqlserver://db:1433;user=sa;password=hunter2;",
		"jdbc:oracle:thin:app/hunter2@//db:1521/app",
		"Server=db;Uid=app;Pwd=hunter2",
		"host=db user=app password='hunter2' sslmode=require",
		"AccountName=files;AccountKey=aHVudGVyMg==;EndpointSuffix=example",
		"Endpoint=sb://bus.example/;SharedAccessKeyName=root;SharedAccessKey=hunter2",
		"https://api.example/v1?api_key=hunter2",
		"https://files.example/a?sv=1&sig=hunter2",
		`PlainLoginModule required username="app" password="hunter2";`,
		"-Ddb.password=hunter2",
		"A=b\nDB_PASSWORD=hunter2",
	} {
		got := rejecting.Violations(withValue(t, "url", text))
		if len(got) != 1 || got[0].Field != "spec.values.inline.url" || strings.Contains(got[0].String(), "hunter") {
			t.Errorf("%q: got %v, want one finding that doesn't quote it", text, got)
		}
	}
}

func TestLookAlikesOfCredentialsPass(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for key, texts := range map[string][]string{
		"address": {
			"ann@example.com", "Ann <ann@example.com>", "mailto:ann@example.com", "sip:ann@example.com:5060", "From: ann@example.com",
			"git@git.example:team/app.git", "ssh://git@git.example:2222/app.git", "postgres://app@db/app", "postgres://app:@db/app",
			"https://social.example:8443/@ann", "https://example.com/a:b@c", "https://example.com:8443?to=ann@example.com",
			"http://[::1]:80/@ann", "http://host:$(PORT)/@ann", "jdbc:oracle:thin:@db:1521:app", `{"url":"http://a:80","mail":"ann@example.com"}`,
			"team-auth@kubernetescrd", "serviceAccount:app@project.example", "npm:left-pad@1.3.0", "CRON_TZ=UTC @daily",
		},
		"image": {"alpine:3.20" + digest, "registry.example:5000/app:1" + digest, "oci://registry.example:5000/app" + digest, "docker://alpine:3" + digest},
		"dsn": {
			"postgres://app:$(PASSWORD)@db", "postgres://$(USER):${PASSWORD}@db", "postgres://app:$PASSWORD@db", "app:$(PASSWORD)@tcp(db)/app",
			"postgres://app:{{ .Values.db.password | urlquery }}@db", "postgres://app:<password>@db", "postgres://app:%s@db", "postgres://app:***@db",
			"host=db password=$(PASSWORD)", "Server=db;Password={{ .password }};", "password=$__env{PASSWORD}", "password=", `password=""`,
			"--password-file=/run/password", "--token=/run/token", "automountToken=false", "--existing-token=name", "PWD=/srv", "if password==x",
			"password=os.getenv('PASSWORD')", "sslmode=require&passwordless=yes",
		},
		"members":  {"user:ann@example.com"},
		"password": {"$(DB_PASSWORD)", "${DB_PASSWORD}"},
	} {
		for _, text := range texts {
			if got := rejecting.Violations(withValue(t, key, text)); len(got) > 0 {
				t.Errorf("%s: %q: got %v", key, text, got)
			}
		}
	}
}

func TestOnlyANewCredentialIsANewViolation(t *testing.T) {
	stored := withValue(t, "config", "db=postgres://app:old@db\nworkers=1")
	for text, want := range map[string]int{
		"db=postgres://app:old@db\nworkers=2":             0,
		"db=postgres://app:new@db\nworkers=1":             1,
		"db=postgres://app:old@db\ncache=redis://:b@host": 1,
	} {
		if got := rejecting.NewViolations(withValue(t, "config", text), stored); len(got) != want {
			t.Errorf("%q: got %v, want %d", text, got, want)
		}
	}
}
