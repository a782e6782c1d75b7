// Package policy holds the pure decisions that admission, the capabilities
// subresource and the controllers share. Nothing here does I/O.
package policy
