package bundle

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// PartLabel marks the Secrets that carry a Bundle. Its value is the UID of the Operation that captured it.
const PartLabel = "ops.vworkspace.io/bundle-of"

const partType corev1.SecretType = "ops.vworkspace.io/bundle"

const (
	partKey = "part"
	// partAnnotation holds the Bundle's digest and the part's number, as in "9f2c…/0".
	partAnnotation = "ops.vworkspace.io/bundle-part"
)

// Captured is an application's Description, with its Bundle in the form that is stored.
type Captured struct {
	Description Description
	// Caveats say what is left out. They end the message of the Backup.
	Caveats []string
	packed  []byte
}

// Parts returns the Secrets that carry the Bundle, for a namespace. There is none if the backup holds only volumes.
// Their names follow from their content, so capturing twice does no harm.
func (c Captured) Parts(run engines.Run, namespace string) []corev1.Secret {
	var parts []corev1.Secret
	for chunk := range slices.Chunk(c.packed, maxPart) {
		place := placeOf(c.Description.Digest, len(parts))
		parts = append(parts, corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: run.ObjectName("bundle", place),
				Labels: map[string]string{PartLabel: string(run.Operation.UID)}, Annotations: map[string]string{partAnnotation: place},
			},
			Type: partType, Immutable: new(true), Data: map[string][]byte{partKey: chunk},
		})
	}
	return parts
}

func placeOf(digest string, number int) string {
	return digest + "/" + strconv.Itoa(number)
}

// Assemble picks the Description's parts out of some Secrets. It returns ErrDamaged if one is missing or was changed.
func (d Description) Assemble(secrets []corev1.Secret) (Captured, error) {
	captured := Captured{Description: d}
	for number := 0; len(captured.packed) <= maxBundle; number++ {
		i := slices.IndexFunc(secrets, func(secret corev1.Secret) bool {
			return secret.Annotations[partAnnotation] == placeOf(d.Digest, number)
		})
		if i < 0 {
			break
		}
		captured.packed = append(captured.packed, secrets[i].Data[partKey]...)
	}
	if digestOf(captured.packed) != d.Digest {
		return Captured{}, ErrDamaged
	}
	return captured, nil
}

// Open returns the Bundle.
func (c Captured) Open() (*Bundle, error) {
	return decodeBundle(c.packed, c.Description.Digest)
}
