package main

import (
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The parameters of a StorageClass.
const (
	// roundToParameter is a number of bytes. A volume's size is the next multiple of it.
	roundToParameter = "roundTo"
	// subDirParameter names a volume's directory, as in csi-driver-nfs.
	subDirParameter = "subDir"
)

// placeholders maps what subDir may hold to the parameter in which the provisioner sends its value.
var placeholders = map[string]string{
	"${pvc.metadata.namespace}": "csi.storage.k8s.io/pvc/namespace",
	"${pvc.metadata.name}":      "csi.storage.k8s.io/pvc/name",
	"${pv.metadata.name}":       "csi.storage.k8s.io/pv/name",
}

// newVolumeRecord describes a volume of at least the given size, in a class with these parameters.
func newVolumeRecord(size int64, parameters map[string]string) (record, error) {
	r := record{SubDir: parameters[subDirParameter]}
	if text, isSet := parameters[roundToParameter]; isSet {
		var err error
		if r.RoundTo, err = strconv.ParseInt(text, 10, 64); err != nil || r.RoundTo < 1 {
			return r, status.Errorf(codes.InvalidArgument, "parameter %s is %q, and must be a number of bytes", roundToParameter, text)
		}
	}
	r.growTo(size)

	for placeholder, parameter := range placeholders {
		if value := parameters[parameter]; value != "" {
			r.SubDir = strings.ReplaceAll(r.SubDir, placeholder, value)
		}
	}
	staysInStore := filepath.IsLocal(r.SubDir) && filepath.Clean(r.SubDir) != "."
	if r.SubDir != "" && (!staysInStore || strings.Contains(r.SubDir, "${")) {
		return r, status.Errorf(codes.InvalidArgument, "parameter %s gives %q, which is no directory's name", subDirParameter, r.SubDir)
	}
	return r, nil
}

// growTo rounds the size up as the volume's class asks. A volume never shrinks.
func (r *record) growTo(size int64) {
	if r.RoundTo > 0 {
		size = (size + r.RoundTo - 1) / r.RoundTo * r.RoundTo
	}
	r.Size = max(r.Size, size)
}

// volumeAttributes are, as in csi-driver-nfs, all the parameters with the directory filled in.
// So two volumes of one directory differ in them, as in their handles.
func volumeAttributes(r record, parameters map[string]string) map[string]string {
	if r.SubDir == "" {
		return nil
	}
	attributes := maps.Clone(parameters)
	attributes[subDirParameter] = r.SubDir
	return attributes
}
