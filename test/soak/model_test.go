package soak

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/anishathalye/porcupine"
)

type verb string

const (
	get    verb = "get"
	list   verb = "list"
	create verb = "create"
	update verb = "update"
	patch  verb = "patch"
	remove verb = "delete"
)

// request writes a value that no other does, so an update's resourceVersion stands for the value that it replaces.
type request struct {
	verb            verb
	value, replaces string
}

type status string

const (
	ok         status = "ok"
	notFound   status = "not found"
	conflicted status = "conflict"
	unknown    status = "unknown"
)

type answer struct {
	status status
	value  string
}

// registerModel is one object, whose state is its value, or empty while it doesn't exist.
var registerModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		want, next := apply(state.(string), input.(request))
		got := output.(answer)
		return got.status == unknown || got == want, next
	},
}

func apply(state string, in request) (answer, string) {
	switch {
	case in.verb == list, in.verb == get && state != "":
		return answer{ok, state}, state
	case in.verb != create && state == "":
		return answer{status: notFound}, state
	case in.verb == create && state != "", in.verb == update && state != in.replaces:
		return answer{status: conflicted}, state
	case in.verb == remove:
		return answer{status: ok}, ""
	}
	return answer{ok, in.value}, in.value
}

func describe(history []porcupine.Operation) string {
	var lines strings.Builder
	for _, op := range history {
		fmt.Fprintf(&lines, "client %d, from %d to %d: %+v: %+v\n", op.ClientId, op.Call, op.Return, op.Input, op.Output)
	}
	return lines.String()
}

func TestModelKnowsAnomalies(t *testing.T) {
	type exchange struct {
		request
		answer
	}
	created, patched := exchange{request{create, "a", ""}, answer{ok, "a"}}, exchange{request{patch, "b", ""}, answer{ok, "b"}}
	unanswered := exchange{patched.request, answer{status: unknown}}
	read := func(value string) exchange { return exchange{request{verb: list}, answer{ok, value}} }
	for name, tc := range map[string]struct {
		exchanges []exchange
		legal     bool
	}{
		"in order":                {[]exchange{created, patched, read("b")}, true},
		"a write that lands late": {[]exchange{created, unanswered, read("a"), read("b")}, true},
		"a write that never does": {[]exchange{created, unanswered, read("a")}, true},
		"a stale read":            {[]exchange{created, patched, read("a")}, false},
		"a read that goes back":   {[]exchange{created, unanswered, read("b"), read("a")}, false},
		"a lost object":           {[]exchange{created, read("")}, false},
		"two creations":           {[]exchange{created, {request{create, "b", ""}, answer{ok, "b"}}}, false},
		"a lost update":           {[]exchange{created, patched, {request{update, "c", "a"}, answer{ok, "c"}}}, false},
	} {
		var history []porcupine.Operation
		for i, exchange := range tc.exchanges {
			op := porcupine.Operation{Input: exchange.request, Output: exchange.answer, Call: int64(2 * i), Return: int64(2*i + 1)}
			if exchange.status == unknown {
				op.Return = math.MaxInt64
			}
			history = append(history, op)
		}
		if got := porcupine.CheckOperations(registerModel, history); got != tc.legal {
			t.Errorf("%s: legal is %v", name, got)
		}
	}
}
