package helmhookjob

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/test/badinput"
)

func TestBombsAreRefusedInBoundedMemory(t *testing.T) {
	for name, c := range map[string]struct{ content, reason, message string }{
		// A gzip stream may have many members, which spares the test from compressing all of this.
		"512 MiB of gzip":      {strings.Repeat(zipped(t, strings.Repeat(" ", 1<<20)), 512), "ReleaseUnreadable", "32 MiB"},
		"three million hooks":  {zipped(t, `{"hooks":[`+strings.Repeat("{},", 3_000_000)+"{}]}"), "ReleaseUnreadable", "1000 hooks"},
		"aliases within a Job": {payload(t, jobHook(badinput.WideAliases())), "HookRefused", "aliases"},
	} {
		t.Run(name, func(t *testing.T) {
			f := installed(t, "hookName: migrate", c.content)
			badinput.Within(t, helmstore.MaxBytes>>20, func() { f.Want(Engine{}.Prepare, engines.Failed, c.reason, c.message) })
		})
	}
}

// A release reads the same with and without gzip, and a bad one gets one of the errors that quote nothing.
func FuzzReleaseSecret(f *testing.F) {
	f.Add(`{"hooks":[{"name":"migrate","kind":"Job","manifest":"{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: hunter2}}"}]}`)
	f.Add(`{"hooks":null,"hooks":[null,{"name":7}]}`)
	f.Add("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff\xab\xae\x05\x00\x43\xbf\xa6\xa3\x02\x00\x00\x00")
	decode := func(content string) ([]hook, error) {
		return decodeHooks(&corev1.Secret{Type: helmstore.SecretType, Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, []byte(content))}})
	}
	f.Fuzz(func(t *testing.T, content string) {
		hooks, err := decode(content)
		if !slices.Contains([]error{nil, helmstore.ErrMalformed, helmstore.ErrTooLarge, helmstore.ErrTooManyHooks}, err) || len(hooks) > helmstore.MaxHooks {
			t.Fatalf("got %d hooks and %v", len(hooks), err)
		}
		if again, againErr := decode(zipped(t, content)); !strings.HasPrefix(content, "\x1f\x8b") && (!errors.Is(againErr, err) || !slices.Equal(again, hooks)) {
			t.Errorf("plain: %v, %v; with gzip: %v, %v", hooks, err, again, againErr)
		}
		for _, h := range hooks {
			h.Name = "migrate"
			if _, err := h.job(); err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the manifest is quoted: %v", err)
			}
		}
	})
}
