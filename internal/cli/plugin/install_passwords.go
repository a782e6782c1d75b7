package plugin

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/cli/plugin/terminal"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// passwords is the Secret with an instance's generated values. It has no owner, so that it outlasts the instance as the data does.
type passwords struct {
	secret string
	paths  []string
	// kept is the data that only earlier passwords open.
	kept keptData
}

// newPasswords names the Secret. A reinstall finds it by that name and its keys, so neither may ever change.
func newPasswords(instance string, paths []string) *passwords {
	return &passwords{secret: instance + "-generated", paths: paths}
}

var unfitForKey = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

// secretKey is the path itself, where a Secret allows that. Otherwise a digest keeps similar paths apart.
func secretKey(path string) string {
	if len(validation.IsConfigMapKey(path)) == 0 {
		return path
	}
	const readableLength = 200
	readable, digest := strings.TrimLeft(unfitForKey.ReplaceAllString(path, "_"), "."), sha256.Sum256([]byte(path))
	return fmt.Sprintf("%s-%x", readable[:min(len(readable), readableLength)], digest[:4])
}

func (p *passwords) references() []appsv1alpha1.SecretValue {
	var references []appsv1alpha1.SecretValue
	for _, path := range p.paths {
		references = append(references, appsv1alpha1.SecretValue{Name: p.secret, Key: secretKey(path), TargetPath: path})
	}
	return references
}

// missingKeys returns the keys that have no password in a Secret's data.
func (p *passwords) missingKeys(data map[string][]byte) []string {
	var keys []string
	for _, path := range p.paths {
		if key := secretKey(path); len(data[key]) == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// generate returns the Secret with new passwords. Each has 130 random bits in letters and digits, which
// need no quoting in a URL or a shell. The first letter keeps a template that doesn't quote from making a number of it.
func (p *passwords) generate(namespace string) *corev1.Secret {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: p.secret}, Data: map[string][]byte{}}
	for _, path := range p.paths {
		secret.Data[secretKey(path)] = []byte("p" + rand.Text())
	}
	return secret
}

// createWithPasswords creates an instance, and before it the Secret, unless that is there.
func (s *session) createWithPasswords(
	ctx context.Context, w *writeFlags, instance *appsv1alpha1.ApplicationInstance, p *passwords,
) (*appsv1alpha1.ApplicationInstance, error) {
	if w.dryRun == dryRunClient {
		s.errOut.Say(terminal.Plain, "The instance needs the Secret %s, which a dry run doesn't create, with a password under each of: %s",
			p.secret, strings.Join(p.missingKeys(nil), ", "))
		return instance, nil
	}
	// The trial takes the warnings, which the request itself draws again.
	silent := context.WithValue(ctx, trialKey{}, &trial{})
	if _, err := s.createInstance(silent, &writeFlags{dryRun: dryRunServer}, instance); err != nil {
		return nil, err
	}
	created, err := s.providePasswords(ctx, w, p)
	if err != nil {
		return nil, err
	}
	if instance, err = s.createInstance(ctx, w, instance); err != nil {
		if created != nil && w.dryRun == "" && leavesNoInstance(err) {
			s.removePasswords(ctx, created)
		}
		return nil, err
	}
	switch {
	case created == nil:
		s.errOut.Say(terminal.Plain, "It uses the passwords that the Secret %s already holds.", p.secret)
	case w.dryRun != "":
		s.errOut.Say(terminal.Plain, "The Secret %s would be created, with new passwords.", p.secret)
	default:
		first := strings.ReplaceAll(secretKey(p.paths[0]), ".", `\.`)
		s.errOut.Say(terminal.Plain, "Its passwords are in the new Secret %s. To read %s: %s | base64 -d", p.secret, p.paths[0],
			s.place().Kubectl(fmt.Sprintf("get secret %s -n %s -o 'jsonpath={.data.%s}'", p.secret, s.namespace, first)))
	}
	return instance, nil
}

// providePasswords returns the Secret if it has created it. It never changes one.
func (s *session) providePasswords(ctx context.Context, w *writeFlags, p *passwords) (*corev1.Secret, error) {
	secrets := s.kube.CoreV1().Secrets(s.namespace)
	existing, err := secrets.Get(ctx, p.secret, metav1.GetOptions{})
	switch {
	case err == nil:
		return nil, s.checkPasswords(p, existing)
	case !apierrors.IsNotFound(err):
		return nil, withSecretsHint(err, p)
	case len(p.kept) > 0:
		claims := p.kept.names()
		return nil, withHint(
			fmt.Errorf("an earlier instance has left data in %s, but the Secret %s is not there, and new passwords wouldn't open that data",
				strings.Join(claims, ", "), p.secret),
			"Create that Secret with the former passwords, under the keys %s. Or choose another name. Or give the data up: %s",
			strings.Join(p.missingKeys(nil), ", "), s.place().Kubectl("delete pvc "+strings.Join(claims, " ")+" -n "+s.namespace))
	}
	created, err := secrets.Create(ctx, p.generate(s.namespace), w.createOptions())
	if err != nil {
		return nil, withSecretsHint(err, p)
	}
	return created, nil
}

func (s *session) checkPasswords(p *passwords, existing *corev1.Secret) error {
	if existing.DeletionTimestamp != nil {
		return withHint(fmt.Errorf("the Secret %s is being deleted", p.secret), "Copy what you need of it, and install once it is gone.")
	}
	missing := p.missingKeys(existing.Data)
	if len(missing) == 0 {
		return nil
	}
	return withHint(fmt.Errorf("the Secret %s is already there, but has no password under %s", p.secret, strings.Join(missing, ", ")),
		"It is never changed for you. Add each key, or delete the Secret if no data needs it. To add one: %s",
		s.place().Kubectl(fmt.Sprintf(`patch secret %s -n %s -p '{"stringData":{%q:"PASSWORD"}}'`, p.secret, s.namespace, missing[0])))
}

func withSecretsHint(err error, p *passwords) error {
	if apierrors.IsForbidden(err) {
		return withHint(err, "The passwords go into the Secret %s. You need to get and create it, as Kubernetes' role edit allows.", p.secret)
	}
	return err
}

// leavesNoInstance is true for a refusal. After a timeout or a lost answer the instance may exist, and
// one that has taken the name meanwhile may have found the Secret.
func leavesNoInstance(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && status.Status().Code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err)
}

func (s *session) removePasswords(ctx context.Context, created *corev1.Secret) {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(created.UID))}
	if err := s.kube.CoreV1().Secrets(s.namespace).Delete(ctx, created.Name, options); err != nil {
		s.warn(fmt.Sprintf("the new Secret %s is left, and the next install uses it: %v", created.Name, err))
	}
}
