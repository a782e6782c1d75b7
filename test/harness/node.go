package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node"
	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
)

// Claim returns a small claim of the default class. It isn't created yet.
func (e *Env) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("16Mi")}},
		},
	}
}

// ShellPod returns a Pod that runs a script once, as user 1000 at the
// restricted level, with claim at /data unless it is empty. It isn't created yet.
func (e *Env) ShellPod(namespace, claim, script string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "shell-"},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(1)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   new(true),
				RunAsUser:      new(int64(1000)),
				FSGroup:        new(int64(1000)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name:    "shell",
				Image:   node.ShellImage,
				Command: []string{"sh", "-ec", strings.ReplaceAll(script, "$", "$$")}, // The kubelet expands $(NAME) and $$.
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
	if claim != "" {
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}}}
	}
	return pod
}

// Shell runs a ShellPod and returns its output. The script must succeed.
func (e *Env) Shell(t testing.TB, namespace, claim, script string) string {
	t.Helper()
	return e.RunPod(t, e.ShellPod(namespace, claim, script))
}

// RunPod creates a Pod, waits until it succeeds, deletes it and returns its output.
func (e *Env) RunPod(t testing.TB, pod *corev1.Pod) string {
	t.Helper()
	// A new namespace gets its default ServiceAccount a moment late.
	e.Eventually(t, func() error { return e.Client.Create(t.Context(), pod) })
	e.Await(t, pod, func() error {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return fmt.Errorf("it is %s", pod.Status.Phase)
		}
		return nil
	})
	output, err := e.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context())
	Must(t, err)
	if pod.Status.Phase == corev1.PodFailed {
		t.Fatalf("Pod %s failed:\n%s\n%s", pod.Name, output, describe(pod))
	}
	// Even a finished Pod keeps its claim from being deleted.
	Must(t, e.Client.Delete(t.Context(), pod))
	e.AwaitGone(t, pod)
	return string(output)
}

// LoadImageArchive loads the images of an OCI or `docker save` archive onto the node.
func (e *Env) LoadImageArchive(t testing.TB, path string) {
	t.Helper()
	Must(t, node.In(e.Dir).LoadArchive(t.Context(), path))
}

// LoadImage makes an image from local files and loads it onto the node.
func (e *Env) LoadImage(t testing.TB, i image.Image) {
	t.Helper()
	Must(t, node.In(e.Dir).Load(t.Context(), i))
}

// StoredObjects lists the keys in Velero's bucket that start with prefix, such as "backups/nightly/".
func (e *Env) StoredObjects(t testing.TB, prefix string) []string {
	t.Helper()
	var keys []string
	Must(t, fs.WalkDir(node.In(e.Dir).Bucket(), ".", func(key string, entry fs.DirEntry, err error) error {
		if key != "." && errors.Is(err, fs.ErrNotExist) {
			return nil // Deleted during the walk.
		}
		if err == nil && !entry.IsDir() && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
		return err
	}))
	return keys
}

// FailSnapshots makes new snapshots of a claim fail until resume is called, or the test ends.
func (e *Env) FailSnapshots(t testing.TB, namespace, claimName string) (resume func()) {
	t.Helper()
	claim := e.Claim(namespace, claimName)
	e.Await(t, claim, func() error {
		if claim.Spec.VolumeName == "" {
			return errors.New("it is not bound")
		}
		return nil
	})
	volume, err := e.Kube.CoreV1().PersistentVolumes().Get(t.Context(), claim.Spec.VolumeName, metav1.GetOptions{})
	Must(t, err)
	end, err := node.In(e.Dir).FailSnapshots(volume.Spec.CSI.VolumeHandle)
	Must(t, err)
	resume = func() { Must(t, end()) }
	t.Cleanup(resume)
	return resume
}
