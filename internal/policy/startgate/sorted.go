package startgate

import "slices"

// sorted keeps items in order. No two may compare as equal, and none may change its rank while it is inside.
type sorted[T any] struct {
	items   []T
	compare func(a, b T) int
}

// rank returns how many items come before one, which need not be inside.
func (s *sorted[T]) rank(item T) int {
	at, _ := slices.BinarySearchFunc(s.items, item, s.compare)
	return at
}

func (s *sorted[T]) insert(item T) {
	s.items = slices.Insert(s.items, s.rank(item), item)
}

func (s *sorted[T]) remove(item T) {
	switch at, isInside := slices.BinarySearchFunc(s.items, item, s.compare); {
	case isInside && at == 0:
		// Most leave from the front, which moves no other.
		clear(s.items[:1])
		s.items = s.items[1:]
	case isInside:
		s.items = slices.Delete(s.items, at, at+1)
	}
}

// trueFirst orders two items by a property.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
