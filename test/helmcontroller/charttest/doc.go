// Package charttest tests the charts of test/charts. It is in this module because the root module lacks Helm's template engine.
package charttest
