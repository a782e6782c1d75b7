package main

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// controller uses the names that the sidecars choose as IDs, which makes every call idempotent.
type controller struct {
	csi.UnimplementedControllerServer
	mu    sync.Mutex
	store store
}

func (*controller) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, rpc := range []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	} {
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: rpc}},
		})
	}
	return response, nil
}

func (c *controller) CreateVolume(_ context.Context, req *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, capability := range req.GetVolumeCapabilities() {
		if capability.GetBlock() != nil {
			return nil, status.Error(codes.InvalidArgument, "block volumes are not supported")
		}
	}
	r, err := c.store.get(volumes, req.GetName())
	if status.Code(err) == codes.NotFound {
		r, err = c.makeVolume(req)
	}
	if err != nil {
		return nil, err
	}
	return &csi.CreateVolumeResponse{Volume: &csi.Volume{
		VolumeId:      req.GetName(),
		CapacityBytes: r.Size,
		ContentSource: req.GetVolumeContentSource(),
		VolumeContext: volumeAttributes(r, req.GetParameters()),
	}}, nil
}

func (c *controller) makeVolume(req *csi.CreateVolumeRequest) (record, error) {
	r, err := newVolumeRecord(req.GetCapacityRange().GetRequiredBytes(), req.GetParameters())
	if err != nil {
		return r, err
	}
	r.Created = time.Now()
	from := ""
	if source := req.GetVolumeContentSource().GetSnapshot(); source != nil {
		snapshot, err := c.store.get(snapshots, source.GetSnapshotId())
		if err != nil {
			return r, err
		}
		if r.Size < snapshot.Size {
			return r, status.Errorf(codes.OutOfRange, "a volume of %d bytes can't hold a snapshot of %d", r.Size, snapshot.Size)
		}
		from = c.store.path(snapshots, source.GetSnapshotId())
	}
	return r, c.store.create(volumes, req.GetName(), from, r)
}

func (c *controller) ControllerExpandVolume(
	_ context.Context, req *csi.ControllerExpandVolumeRequest,
) (*csi.ControllerExpandVolumeResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, err := c.store.get(volumes, req.GetVolumeId())
	if err != nil {
		return nil, err
	}
	r.growTo(req.GetCapacityRange().GetRequiredBytes())
	return &csi.ControllerExpandVolumeResponse{CapacityBytes: r.Size}, c.store.put(volumes, req.GetVolumeId(), r)
}

func (c *controller) DeleteVolume(_ context.Context, req *csi.DeleteVolumeRequest) (*csi.DeleteVolumeResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &csi.DeleteVolumeResponse{}, c.store.remove(volumes, req.GetVolumeId())
}

func (c *controller) CreateSnapshot(_ context.Context, req *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, err := c.store.get(snapshots, req.GetName())
	if status.Code(err) == codes.NotFound {
		r, err = c.takeSnapshot(req.GetName(), req.GetSourceVolumeId())
	}
	if err != nil {
		return nil, err
	}
	return &csi.CreateSnapshotResponse{Snapshot: describeSnapshot(req.GetName(), r)}, nil
}

func (c *controller) takeSnapshot(id, volumeID string) (record, error) {
	volume, err := c.store.get(volumes, volumeID)
	if err != nil {
		return record{}, err
	}
	if _, err := os.Stat(c.store.path(failures, volumeID)); err == nil {
		return record{}, status.Error(codes.Internal, "the storage system is busy")
	}
	thaw, err := freezeUsers(c.store.path(volumes, volumeID))
	defer thaw()
	if err != nil {
		return record{}, err
	}
	r := record{Size: volume.Size, Source: volumeID, Created: time.Now()}
	return r, c.store.create(snapshots, id, c.store.path(volumes, volumeID), r)
}

func (c *controller) DeleteSnapshot(_ context.Context, req *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &csi.DeleteSnapshotResponse{}, c.store.remove(snapshots, req.GetSnapshotId())
}

// ListSnapshots only looks up one snapshot, which is all that the sidecar asks.
func (c *controller) ListSnapshots(_ context.Context, req *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, err := c.store.get(snapshots, req.GetSnapshotId())
	if status.Code(err) == codes.NotFound {
		return &csi.ListSnapshotsResponse{}, nil
	}
	if err != nil {
		return nil, err
	}
	return &csi.ListSnapshotsResponse{
		Entries: []*csi.ListSnapshotsResponse_Entry{{Snapshot: describeSnapshot(req.GetSnapshotId(), r)}},
	}, nil
}

func describeSnapshot(id string, r record) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId:     id,
		SourceVolumeId: r.Source,
		SizeBytes:      r.Size,
		CreationTime:   timestamppb.New(r.Created),
		ReadyToUse:     true,
	}
}
