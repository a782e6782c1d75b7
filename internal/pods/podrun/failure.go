package podrun

import (
	"errors"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// failure is an error that trying again won't mend.
type failure struct {
	result engines.Result
}

func (f failure) Error() string {
	return f.result.Message
}

// Fail returns an error that Conclude turns into the end of the Operation.
func Fail(reason, format string, args ...any) error {
	return failure{engines.Report(engines.Failed, reason, format, args...)}
}

// Conclude returns the result for an error from Fail. Any other error is returned, to be tried again.
func Conclude(err error) (engines.Result, error) {
	if failed, is := errors.AsType[failure](err); is {
		return failed.result, nil
	}
	return engines.Result{}, err
}
