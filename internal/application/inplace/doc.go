// Package inplace replaces an application's volumes with a backup's: it stages first, and swaps second.
//
// The engine fills new volumes while the application runs (see package staging). Only then is the
// application stopped, its claims are bound to the new volumes, and it is started again. Whatever goes
// wrong before the last step is undone. So a Restore that has succeeded leaves the application on the
// backup's data, and any other leaves it on the data that it had. procedure.go has the steps.
package inplace
