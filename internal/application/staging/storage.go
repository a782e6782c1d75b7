package staging

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagevolume "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// directoryParameters are the names, in lower case, under which classes and their volumes give a directory of a shared file system.
var directoryParameters = []string{"subdir", "pathpattern", "subpathpattern"}

var (
	// namesClaimOrVolume finds a reference to a claim's or a volume's name, in the provisioners' several template languages.
	namesClaimOrVolume = regexp.MustCompile(`(?i)\b(pvc?\.(metadata\.)?name|pvname)\b`)
	// namesOneClaimsSecret finds a Secret's name that differs from claim to claim.
	namesOneClaimsSecret = regexp.MustCompile(`\$\{pvc\.(name\}|annotations)`)
)

// obstacleIn says why a class can't provide a second volume for a claim, or returns nothing.
func obstacleIn(class *storagev1.StorageClass) string {
	if class.Provisioner == storagevolume.NotSupportedProvisioner {
		return "provisions no volumes"
	}
	for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
		value := class.Parameters[key]
		if slices.Contains(directoryParameters, strings.ToLower(key)) && value != "" && !namesClaimOrVolume.MatchString(value) {
			return "would give a new volume the directory of the present one, since neither claim nor volume is named in its " + key
		}
		if strings.HasSuffix(key, "-secret-name") && namesOneClaimsSecret.MatchString(value) {
			return fmt.Sprintf("ties each volume to a Secret of its first claim, in parameter %s", key)
		}
	}
	return ""
}

// needsTenantsSecrets reports whether a class looks for credentials in the claim's namespace. A volume keeps that namespace for life.
func needsTenantsSecrets(class *storagev1.StorageClass) bool {
	for key, value := range class.Parameters {
		if strings.Contains(key, "-secret-") && strings.Contains(value, "${pvc.namespace}") {
			return true
		}
	}
	return false
}

// locationsOf returns what a volume says of where its data is, each as a path.
func locationsOf(volume *corev1.PersistentVolume) []string {
	// A node's own directory is told apart by the volume's affinity.
	node := ""
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		node = affinity.Required.String()
	}
	switch source := volume.Spec.PersistentVolumeSource; {
	case source.NFS != nil:
		return []string{path.Join("nfs", source.NFS.Server, source.NFS.Path)}
	case source.HostPath != nil:
		return []string{path.Join("node", node, source.HostPath.Path)}
	case source.Local != nil:
		return []string{path.Join("node", node, source.Local.Path)}
	case source.CSI == nil:
		return nil
	}
	csi := volume.Spec.CSI
	locations := []string{fmt.Sprintf("handle/%q", csi.Driver+" "+csi.VolumeHandle)}
	// Two handles can stand for one directory.
	for key, directory := range csi.VolumeAttributes {
		if slices.Contains(directoryParameters, strings.ToLower(key)) && directory != "" && !namesClaimOrVolume.MatchString(directory) {
			attributes := csi.VolumeAttributes
			locations = append(locations, path.Join("csi", csi.Driver, attributes["server"], attributes["share"], attributes["source"], directory))
		}
	}
	return locations
}

// sharerOf names another volume whose data would go with this one's, or returns nothing.
// One that is a directory around this one doesn't count: a class's whole share is often mounted as a volume too.
func sharerOf(ctx context.Context, reader client.Reader, volume *corev1.PersistentVolume) (string, error) {
	var all corev1.PersistentVolumeList
	if err := reader.List(ctx, &all); err != nil {
		return "", fmt.Errorf("listing volumes: %w", err)
	}
	own := locationsOf(volume)
	for _, other := range all.Items {
		for _, theirs := range locationsOf(&other) {
			isWithin := func(ours string) bool { return strings.HasPrefix(theirs+"/", ours+"/") }
			if other.Name != volume.Name && slices.ContainsFunc(own, isWithin) {
				return other.Name, nil
			}
		}
	}
	return "", nil
}
