package helm

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
)

// maxCause leaves room in a message for what became of the instance.
const maxCause = 600

// rollback records why the spec is being put back, which is how the Operation will end.
type rollback struct {
	Since   time.Time       `json:"since"`
	Outcome engines.Outcome `json:"outcome"`
	Reason  string          `json:"reason"`
	Cause   string          `json:"cause"`
}

// giveUp records the decision to roll back. The next call acts on it.
func (c checkpoint) giveUp(now time.Time, outcome engines.Outcome, reason, cause string) engines.Result {
	cause = strings.TrimSuffix(oneline.Of(cause, maxCause), ".")
	if c.changesNothing() {
		return c.ended(outcome, reason, "%s. The instance already had this version and these values, so there is nothing to put back", cause)
	}
	c.Rollback = &rollback{Since: now, Outcome: outcome, Reason: reason, Cause: cause}
	return c.rollingBack()
}

func (c checkpoint) rollingBack() engines.Result {
	result := c.running(reasonRollingBack, "%s. Putting the instance back to version %s", c.Rollback.Cause, c.FromVersion)
	result.RecheckAfter = recheck
	return result
}

// rollBack puts the spec back, and holds the Operation's place until the release has followed.
func (c checkpoint) rollBack(ctx context.Context, run engines.Run) (engines.Result, error) {
	target := run.Target
	end := func(format string, args ...any) (engines.Result, error) {
		return c.ended(c.Rollback.Outcome, c.Rollback.Reason, "%s. %s", c.Rollback.Cause, fmt.Sprintf(format, args...)), nil
	}
	switch current := fingerprint(target); {
	case current == c.After && target.Generation == c.Generation+1:
		before, err := reverted(target, c)
		if err != nil {
			return engines.Result{}, err
		}
		if err := write(ctx, run.Client, target, before); refusal.Final(err) {
			c.Rollback.Outcome = engines.Failed
			return end("The instance's spec can't be put back: %v", err)
		} else if err != nil {
			return engines.Result{}, fmt.Errorf("putting ApplicationInstance %s back: %w", target.Name, err)
		}
		c.Rollback.Since = run.Clock.Now()
		return c.rollingBack(), nil
	case current != c.Before:
		return end("Someone has changed the instance's spec since, so it was not put back")
	}

	state, detail := stateOf(target)
	waited := run.Clock.Since(c.Rollback.Since)
	switch {
	case state == ready:
		return end("The instance is back at version %s and Ready", c.FromVersion)
	case state == failed, state != busy && waited >= sourceGrace, waited >= patience(target):
		return end("The instance's spec is back at version %s, but it is not Ready: %s", c.FromVersion, detail)
	}
	return c.rollingBack(), nil
}
