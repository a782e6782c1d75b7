package policy

// The limits of a namespace whose policy sets none.
const (
	DefaultUnfinishedOperations = 2000
	DefaultStoredBytes          = 64 << 20
)

// Limits bounds what one namespace may keep in the server.
type Limits struct {
	UnfinishedOperations, StoredBytes int64
}

// Limits returns the namespace's limits, with their defaults.
func (n Namespace) Limits() Limits {
	limits := Limits{UnfinishedOperations: DefaultUnfinishedOperations, StoredBytes: DefaultStoredBytes}
	if n.Policy == nil || n.Policy.Limits == nil {
		return limits
	}
	if count := n.Policy.Limits.UnfinishedOperations; count != nil {
		limits.UnfinishedOperations = int64(*count)
	}
	if size := n.Policy.Limits.StoredBytes; size != nil {
		limits.StoredBytes = size.Value()
	}
	return limits
}
