package bundle

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// DescriptionAnnotation holds an encoded Description, on an object that only the controller can write.
const DescriptionAnnotation = "ops.vworkspace.io/application"

// The limits, in bytes. An object's annotations may hold 256 KiB in all, and a Secret 1 MiB.
const (
	maxEncodedDescription = 128 << 10
	maxDescription        = 1 << 20
	maxBundle             = 16 << 20
	maxPart               = 768 << 10
)

// maxEntries bounds each list in a record, and so the work that one can cause.
const maxEntries = 500

// These are all that is said of a bad record: a decoder's own error can quote it.
var (
	ErrDamaged  = errors.New("is damaged, or is not what the controller wrote")
	ErrTooLarge = errors.New("is larger than its limit")
	ErrTooNew   = errors.New("was written by a later release")
)

// Encode returns a Description as text, or ErrTooLarge.
func (d Description) Encode() (string, error) {
	packed, err := pack(d, maxDescription)
	if base64.StdEncoding.EncodedLen(len(packed)) > maxEncodedDescription {
		return "", ErrTooLarge
	}
	return base64.StdEncoding.EncodeToString(packed), err
}

// DecodeDescription reads what Encode wrote. It returns nil for no text, as a backup of an earlier release has.
// Whatever the text says, the manifest comes without anything that Capture leaves out.
func DecodeDescription(text string) (*Description, error) {
	if text == "" {
		return nil, nil
	}
	if len(text) > maxEncodedDescription {
		return nil, ErrTooLarge
	}
	packed, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, ErrDamaged
	}
	d := &Description{}
	if err := unpack(packed, maxDescription, d); err != nil {
		return nil, err
	}
	if d.Version > formatVersion {
		return nil, ErrTooNew
	}
	if !d.isSound() {
		return nil, ErrDamaged
	}
	if d.Manifest != nil {
		d.Manifest = portable(d.Manifest)
	}
	return d, nil
}

func (d *Description) isSound() bool {
	consistencies := []opsv1alpha1.Consistency{opsv1alpha1.ConsistencyCrash, opsv1alpha1.ConsistencyHooks, opsv1alpha1.ConsistencyStopped}
	isNamed := len(validation.IsDNS1123Label(d.Source.Namespace)) == 0 && isName(d.Source.Instance)
	hasBadSecret := slices.ContainsFunc(d.Secrets, func(secret Fingerprint) bool { return !isName(secret.Name) })
	isBounded := max(len(d.Secrets), len(d.Images)) <= maxEntries
	if d.Version < 1 || !isNamed || hasBadSecret || !isBounded || !slices.Contains(consistencies, d.Consistency) {
		return false
	}
	if d.Manifest == nil {
		return true
	}
	// A manifest asks for nothing outside its own namespace, and for work on no other instance.
	instance := d.Manifest.Instance
	isOfSource := instance.Namespace == d.Source.Namespace && instance.Name == d.Source.Instance
	hasStray := slices.ContainsFunc(d.Manifest.Schedules, func(schedule opsv1alpha1.OperationSchedule) bool {
		return schedule.Namespace != instance.Namespace || schedule.Spec.Operation.TargetRef.Name != instance.Name || !isName(schedule.Name)
	})
	return isOfSource && !hasStray && max(len(d.Manifest.Schedules), len(d.Manifest.Hosts)) <= maxEntries
}

func isName(text string) bool {
	return len(validation.IsDNS1123Subdomain(text)) == 0
}

// decodeBundle opens an encoded Bundle if it has the digest.
func decodeBundle(packed []byte, digest string) (*Bundle, error) {
	if digestOf(packed) != digest {
		return nil, ErrDamaged
	}
	b := &Bundle{}
	if err := unpack(packed, maxBundle, b); err != nil {
		return nil, err
	}
	isUnfit := func(o Object) bool {
		return o.Kind != KindSecret && o.Kind != KindConfigMap || !isName(o.Name) || !isPortable(o.Type)
	}
	if len(b.Objects) > maxEntries || slices.ContainsFunc(b.Objects, isUnfit) {
		return nil, ErrDamaged
	}
	return b, nil
}

// isPortable is false for Helm's records, and for a token that the cluster fills in.
func isPortable(secretType corev1.SecretType) bool {
	return secretType != helmstore.SecretType && secretType != corev1.SecretTypeServiceAccountToken
}

func digestOf(packed []byte) string {
	sum := sha256.Sum256(packed)
	return hex.EncodeToString(sum[:])
}

// pack returns a record as compressed JSON.
func pack[Record Description | Bundle](record Record, limit int) ([]byte, error) {
	plain, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	if exceeds(plain, limit) {
		return nil, ErrTooLarge
	}
	return compress(plain), nil
}

func compress(plain []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Writing to memory can't fail.
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return packed.Bytes()
}

// maxMarks bounds the objects in a record's JSON. Each of a million empty schedules would take far more room than its two bytes.
const maxMarks = 100_000

func exceeds(plain []byte, limit int) bool {
	return len(plain) > limit || bytes.Count(plain, []byte("{")) > maxMarks
}

func unpack[Record Description | Bundle](packed []byte, limit int, into *Record) error {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return ErrDamaged
	}
	plain, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	switch {
	case exceeds(plain, limit):
		return ErrTooLarge
	case err != nil || json.Unmarshal(plain, into) != nil:
		return ErrDamaged
	}
	return nil
}
