//go:build !linux || race

package renderer

// limitMemory leaves the limit to watchMemory. Only Linux enforces one on addresses, and the race detector needs too many.
func limitMemory() error {
	return nil
}
