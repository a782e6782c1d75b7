package harness

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	// patience is generous because machines are often overloaded; a passing test never waits it out.
	patience   = 2 * time.Minute
	pollPeriod = 200 * time.Millisecond
)

// Eventually polls check until it returns nil. The test ends with the last
// error if that takes too long, and at once if a component dies.
func (e *Env) Eventually(t testing.TB, check func() error) {
	t.Helper()
	Must(t, e.poll(check))
}

// EventuallyWithin is Eventually for work that is known to take minutes.
func (e *Env) EventuallyWithin(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	Must(t, e.pollWithin(limit, check))
}

func (e *Env) poll(check func() error) error {
	return e.pollWithin(patience, check)
}

func (e *Env) pollWithin(limit time.Duration, check func() error) error {
	deadline := time.After(limit)
	health := e.Processes.Health()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-health.Done():
			return context.Cause(health)
		case <-deadline:
			return fmt.Errorf("after %s: %w", limit, err)
		case <-time.After(pollPeriod):
		}
	}
}

// Consistently polls check for a period, and ends the test at its first error.
func (e *Env) Consistently(t testing.TB, period time.Duration, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(pollPeriod) {
		Must(t, check())
	}
	Must(t, check())
}

// Await reads object again and again until check returns nil. A failure shows the object.
func (e *Env) Await(t testing.TB, object client.Object, check func() error) {
	t.Helper()
	key := client.ObjectKeyFromObject(object)
	err := e.poll(func() error {
		if err := e.Client.Get(t.Context(), key, object); err != nil {
			return err
		}
		return check()
	})
	if err != nil {
		t.Fatalf("%T %s: %v\n%s", object, key, err, describe(object))
	}
}

// AwaitCondition waits until a condition has a status, and a reason if one is
// given, at the object's current generation. It returns that condition.
func (e *Env) AwaitCondition(t testing.TB, object client.Object, conditionType string, status metav1.ConditionStatus, reason string) metav1.Condition {
	t.Helper()
	var found *metav1.Condition
	e.Await(t, object, func() error {
		conditions, err := conditionsOf(object)
		Must(t, err)
		found = meta.FindStatusCondition(conditions, conditionType)
		if found == nil || found.Status != status || (reason != "" && found.Reason != reason) {
			return fmt.Errorf("want %s=%s %s", conditionType, status, reason)
		}
		if found.ObservedGeneration != 0 && found.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("%s is from generation %d", conditionType, found.ObservedGeneration)
		}
		return nil
	})
	return *found
}

// AwaitGone waits until object no longer exists.
func (e *Env) AwaitGone(t testing.TB, object client.Object) {
	t.Helper()
	key := client.ObjectKeyFromObject(object)
	err := e.poll(func() error {
		err := e.Client.Get(t.Context(), key, object)
		if err == nil {
			return errors.New("it still exists")
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	if err != nil {
		t.Fatalf("%T %s: %v\n%s", object, key, err, describe(object))
	}
}

func conditionsOf(object client.Object) ([]metav1.Condition, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &typed)
	return typed.Status.Conditions, err
}

func describe(object client.Object) string {
	object.SetManagedFields(nil)
	content, err := yaml.Marshal(object)
	if err != nil {
		return err.Error()
	}
	return string(content)
}
