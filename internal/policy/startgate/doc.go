// Package startgate decides which Operations may start where Operations of many namespaces share something:
// the slots of a FleetOperation, and the turns at an engine that can take only a few Backups at a time.
//
// The functions say whether there is room, given the Operations that run. A Board says who is next.
//
// Nothing here can deadlock. Only a running Operation holds a slot or a turn. The holder of a turn waits for no
// pending Operation. The holder of a slot waits only for its children, which need no slot.
package startgate
